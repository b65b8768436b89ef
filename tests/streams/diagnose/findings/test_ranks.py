import pytest

from tests.support.marked_logs import concluded, read_marked

TERMINATED = "▶9 FatalError: `Termination signal` is detected by the operating system."
WATCHDOG = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE)"


def paddle_report(rank, code):
    return (
        f"Container rank {rank} status failed cmd ['python'] code {code} log log/workerlog.{rank}\n"
        "LAUNCH INFO 2025-01-01 10:00:00,000 ------ ERROR LOG DETAIL ------\n"
    )


def torch_report(rank, code, mark="▶8 "):
    return f"{mark}api.py:869] failed (exitcode: {code}) local_rank: {rank} (pid: 7) of binary: python\n"


def summary(*streams):
    return [(f.category, f.rank, f.other_ranks) for f in concluded(*streams)]


def test_the_same_error_on_many_ranks_is_one_finding_on_the_rank_that_stopped_earliest():
    def rank(number, step):
        return read_marked(f"loss: 1, global_step: {step}\n\n▶9 ValueError: bad size {number}", rank=number)

    assert summary(rank(0, 5), rank(1, 5), rank(2, 4)) == [("exception", 2, (0, 1))]


def test_ranks_that_were_taken_down_are_folded_into_the_one_that_failed():
    (finding,) = concluded(
        read_marked(TERMINATED, rank=0),
        read_marked("▶5 ValueError: bad size", rank=1),
        read_marked(f"▶9 {WATCHDOG}", rank=2),
        read_marked("▶2 loading shard", rank=3),
        read_marked("▶9 OSError: (External) NCCL error(6), remote failure", rank=4),
    )
    assert (finding.rank, finding.score) == (1, 0.9)
    assert finding.cause.en.endswith("Ranks 0, 2, 4 stopped because of it.")


def test_a_victim_with_no_culprit_is_still_reported():
    streams = [read_marked(TERMINATED, rank=0), read_marked(TERMINATED, rank=1), read_marked("▶1 hi", rank=2)]
    assert summary(*streams) == [("crash", 0, (1,))]


def test_an_error_that_no_rule_knows_still_beats_a_victim():
    streams = [read_marked(TERMINATED, rank=0), read_marked("▶7 the frobnicator gave up", rank=1)]
    assert summary(*streams) == [("unknown", 1, ())]


def test_the_replayed_tail_gives_way_to_the_original():
    (finding,) = concluded(read_marked(f"▶5 KeyError: 'a'\n\n{paddle_report(0, 1)}\n▶9 KeyError: 'a'"))
    assert (finding.line, finding.rank, finding.score) == (1, 0, 0.9)


def test_another_ranks_error_is_only_in_the_replayed_tail():
    tail = "loss: 1, global_step: 3\n\n▶4 KeyError: 1"
    log = f"loss: 1, global_step: 9\n\n{TERMINATED}\n\n{paddle_report(1, 1)}{tail}"
    (finding,) = concluded(read_marked(log))
    assert (finding.category, finding.rank) == ("exception", 1)
    assert "after training step 9" in finding.cause.en


def test_a_rank_file_joins_the_consoles_step():
    console = read_marked(f"{paddle_report(1, 1)}\n▶9 SystemError: Blocking queue is killed", step="sft")
    file = read_marked(
        "▶8 KeyError: DataLoader worker(0) caught KeyError with message:\nKeyError: 'a'", rank=1
    )
    (finding,) = concluded(console, file)
    assert (finding.step, finding.rank, finding.generic) == ("sft", 1, False)


def test_the_same_error_in_two_steps_stays_two_findings():
    streams = [read_marked("▶9 KeyError: 'a'", step=step, rank=0) for step in ("sft", "dpo")]
    assert [finding.step for finding in concluded(*streams)] == ["sft", "dpo"]


def test_a_silent_death_comes_from_the_launchers_report_and_beats_a_handled_error():
    log = f"▶9 ValueError: skipped a batch\n\nloss: 1, global_step: 9\n\n▶3 saving\n\n{paddle_report(2, -11)}"
    assert summary(read_marked(log)) == [("crash", 2, ()), ("exception", None, ())]


def test_torchrun_names_the_first_of_several_ranks_by_its_global_number():
    log = (
        f"▶9 [rank8]: KeyError: 'a'\n\n▶5 [rank9]: TypeError: b\n\n{torch_report(1, 1)}\n"
        "  rank      : 8 (local_rank: 0)\n▶7   traceback : Signal 9 (SIGKILL) received by PID 5\n"
        "Root Cause (first observed failure):\n  rank      : 9 (local_rank: 1)"
    )
    assert summary(read_marked(log)) == [("exception", 9, ()), ("exception", 8, ())]


def test_without_a_report_the_rank_that_printed_first_failed_first():
    log = "▶5 [rank2]: TypeError: b\n\n▶9 [rank0]: KeyError: 'a'"
    assert [rank for _, rank, _ in summary(read_marked(log))] == [2, 0]


def test_an_abort_after_a_watchdog_is_the_collectives_failure():
    log = f"▶5 [Rank 1] {WATCHDOG}\n\n{torch_report(1, -6)}"
    assert summary(read_marked(log)) == [("collective", 1, ())]


def test_a_killed_rank_explains_its_peers_broken_connections():
    log = f"▶9 [rank0]: RuntimeError: gloo/pair.cc Connection closed by peer\n\n{torch_report(1, -9, '')}"
    assert summary(read_marked(log)) == [("host_oom", 1, ())]


def test_a_compilers_line_and_column_are_no_rank():
    assert summary(read_marked("▶9 [ERROR] Sum.java:[4,16] cannot find symbol")) == [
        ("compile_error", None, ())
    ]


def test_paddles_empty_memory_error_is_folded_into_the_gpus_report():
    (finding,) = concluded(
        read_marked("▶9 MemoryError: \n\n▶5 Out of memory error on GPU 0. Cannot allocate 2GB")
    )
    assert (finding.category, finding.line) == ("gpu_oom", 3)


def test_a_rank_that_fell_silent_is_named_and_its_start_up_noise_is_not_blamed():
    stuck = read_marked("▶6 df: /cache: No such file or directory\nloss: 1, global_step: 5", rank=1)
    (finding,) = concluded(read_marked(f"▶9 {WATCHDOG}", rank=0), stuck)
    assert finding.category == "collective"
    assert finding.cause.en.endswith("Rank 1 reported no time-out, so it likely did not arrive.")


def test_the_drivers_report_of_a_hardware_fault_outranks_the_kernel_that_failed():
    log = "▶9 [rank1]: RuntimeError: CUDA error: unspecified launch failure\n\n"
    log += "▶5 NVRM: Xid (PCI:0:3b:0): {}, pid=7"
    assert concluded(read_marked(log.format(79)))[0].category == "gpu_fault"
    assert not any(finding.transient for finding in concluded(read_marked(log.format(31))))


def test_other_launchers_name_the_rank_that_died():
    for line in (
        "mpirun noticed that process rank 3 with PID 7 on node a exited on signal 9 (Killed).",
        "srun: error: node-a: task 3: Killed",
        "torch.multiprocessing.spawn.ProcessExitedException: process 3 terminated with signal SIGKILL",
    ):
        assert summary(read_marked(f"▶9 {line}")) == [("host_oom", 3, ())]


def raised(rank, error):
    return f"[rank{rank}]: Traceback (most recent call last):\n▶9 [rank{rank}]: RuntimeError: {error}\n\n"


@pytest.mark.parametrize(
    ("before", "quoted"),
    [
        ("shard 1 is empty\nstep 4 | loss 1.5", "shard 1 is empty"),
        ("epoch 3: 10 it/s", "failed (exitcode: 3) local_rank: 1"),
    ],
)
def test_the_rank_that_the_launcher_names_failed_first_even_with_no_traceback(before, quoted):
    log = f"{before}\n{raised(0, 'gloo: Connection closed by peer')}{torch_report(1, 3)}"
    (finding,) = concluded(read_marked(log))
    assert finding.rank == 1 and quoted in finding.text
    assert "status 3" in finding.cause.en and finding.cause.en.endswith("Rank 0 stopped because of it.")


def test_an_error_beats_the_exit_of_a_rank_whose_output_is_not_shown():
    assert summary(read_marked(raised(0, "bad size") + torch_report(3, 1))) == [("exception", 0, ())]


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (
            "Timed out waiting 9ms for recv operation",
            "Rank 2 reported no time-out, so it likely did not arrive.",
        ),
        ("Ranks 2, 3 failed to pass monitoredBarrier in 9 ms", "Ranks 2, 3 did not arrive."),
    ],
)
def test_a_hang_names_the_rank_that_did_not_arrive(error, said):
    table = "".join(f"  rank      : {rank} (local_rank: {rank})\n" for rank in (1, 2))
    (finding,) = concluded(read_marked(f"{raised(0, error)}{raised(1, error)}{torch_report(0, 1)}{table}"))
    assert finding.cause.en.endswith(said)
    assert finding.advice.en.startswith("Start with rank 2.")
