"""TeamCity: one section for each build step of a downloaded log, or each outermost block of raw output."""

from firstfault.core.identity import Result
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.framing.outline import Dialect, Line, Outline, title_of, worse
from firstfault.streams.diagnose.framing.service_messages import attribute

_TIME = r"\[(?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(?:[.,]\d{3})?\][ WEFi]:"
_STATUS = r"Finished \d.* with status "
_STEP = lazy_regex(rb"Step \d+/\d+: (.*?)(?: \((?:\d+[hms]:?)+\))?$")
_EXIT_CODE = lazy_regex(rb"Process exited with code (-?\d{1,10})")
_HEADER = lazy_regex(rf"{_STATUS}([A-Z]+) '(.*)".encode())


class TeamCity(Dialect, tag="TeamCity"):
    # Tabs show the depth of a line's block, and the bracket after them names the block.
    stamp = lazy_regex(rf"\n{_TIME}(?:\t++ ?(?:\[[^\]\n]{{1,200}}\] ?)?| ?)".encode())
    signs = (rf"^{_TIME}[ \t]", r"^Build '.*' #\S", rf"^{_STATUS}[A-Z]+ '", r"^##teamcity\[")
    markers = (
        r"^Step (\d+/\d+: |.* failed$)",
        r"^Process exited with code ",
        r"^Build step .* is (skipped|disabled)",
        r"^##teamcity\[(blockOpened|blockClosed|buildProblem) ",
        r"^The build .* has been running for more than",
        f"^{_STATUS}",
    )

    stepped: bool = False  # the log has build steps, so blocks lie inside them
    blocks: int = 0
    reported: Result = "unknown"  # by the header of a downloaded log

    def read(self, outline: Outline, line: Line) -> bytes:
        text = line.text[:1000]
        if text.startswith(b"##teamcity[block"):
            self._block(outline, text, line.number)
            return b""
        if step := _STEP.match(text):
            # Docker's builder numbers its steps as "Step 1/5 : ", with a space.
            if not self.stepped:
                outline.passed(outline.index)
            self.stepped = True
            outline.open(title_of(step[1]), line.number)
            return b""
        if header := _HEADER.match(text):
            self.reported = _reported(header[1], header[2])
        elif exited := _EXIT_CODE.match(text):
            if code := int(exited[1]):
                outline.stopped("failure", code)
            elif outline.current.result == "unknown":
                outline.current.result, outline.current.exit_code = "success", 0
        elif text.startswith(b"Build step "):
            outline.current.result = worse(outline.current.result, "skip")
        elif text.startswith(b"The build "):
            outline.stopped("timeout")
        elif text.startswith((b"Step ", b"##teamcity[buildProblem")):
            outline.stopped("failure")
        return line.text

    def conclude(self, outline: Outline) -> None:
        if self.reported != "unknown":
            stopped_by_a_step = outline.result != "unknown"
            outline.result = worse(outline.result, self.reported) if self.reported != "success" else "success"
            if self.reported != "success" and not stopped_by_a_step:
                # Failed tests fail the build although their step exits with 0.
                for section in outline.sections:
                    if section.result == "success":
                        section.result = "unknown"

    def _block(self, outline: Outline, text: bytes, line: int) -> None:
        if text.startswith(b"##teamcity[blockClosed"):
            self.blocks = max(0, self.blocks - 1)
            return
        if not self.blocks and not self.stepped:
            outline.open(attribute(text.decode(errors="ignore"), "name") or "block", line)
        self.blocks += 1


def _reported(status: bytes, description: bytes) -> Result:
    if status in (b"SUCCESS", b"NORMAL"):
        return "success"
    if description.startswith(b"Canceled"):
        return "cancellation"
    if b"Execution timeout" in description:
        return "timeout"
    return "failure" if status in (b"FAILURE", b"ERROR") else "unknown"
