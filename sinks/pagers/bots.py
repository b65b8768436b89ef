"""The group bots of Feishu, DingTalk and WeCom. They answer 200 whatever happened, and count in bytes.

All get plain text, since none of their Markdowns can both quote a log safely and mention someone.
"""

import base64
import hmac
import re
from collections.abc import Callable, Mapping

import msgspec
from msgspec.json import encode

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.pages import Page
from firstfault.sinks.pagers.delivery import Delivery, fit, plain_text
from firstfault.sinks.pagers.endpoint import Endpoint

# Of the text as JSON, leaving room for the rest of a 20 KB request.
MAX_TEXT_BYTES = 18_000
MAX_WECOM_BYTES = 2_048

# The codes that pass by themselves, and the seconds to wait after each.
_FEISHU_BUSY = {11232: 10.0}
_DINGTALK_BUSY = {-1: 0.0, 130101: 600.0, 410100: 600.0}
_WECOM_BUSY = {-1: 0.0, 45009: 60.0}

# Even their plain text knows mentions, links and a few tags. These are the characters that start them.
_MARKUP = re.compile(
    r"<(?=\s*/?(?:at|[abius]|font)\b|@)|@(?=_?all\b|所有人)|(?<=\])\((?=\w+:)", re.IGNORECASE
)
_LOOKALIKES = {"<": "＜", "@": "＠", "(": "（"}
_MOBILE = re.compile(r"1\d{10}|\+[\d-]+")


def send_feishu(endpoint: Endpoint, secret: str, delivery: Delivery) -> str:
    mention = f'<at user_id="{delivery.mention}">{_inert(delivery.page.person)}</at>'
    text = _text(delivery, mention, lambda text: len(encode(text)) <= MAX_TEXT_BYTES)
    body: dict[str, object] = {"msg_type": "text", "content": {"text": text}}
    if secret:
        seconds = int(delivery.now)
        body |= {"timestamp": str(seconds), "sign": _sign(key=f"{seconds}\n{secret}", message="")}
    return _check(endpoint, endpoint.post(encode(body), delivery.now), "code", "msg", _FEISHU_BUSY)


def send_dingtalk(endpoint: Endpoint, secret: str, delivery: Delivery) -> str:
    text = _text(delivery, f"@{delivery.mention}", lambda text: len(encode(text)) <= MAX_TEXT_BYTES)
    body: dict[str, object] = {"msgtype": "text", "text": {"content": text}}
    if delivery.mention:
        body["at"] = {"atMobiles" if _MOBILE.fullmatch(delivery.mention) else "atUserIds": [delivery.mention]}
    stamp = str(int(delivery.now * 1000))
    query = {"timestamp": stamp, "sign": _sign(key=secret, message=f"{stamp}\n{secret}")} if secret else {}
    answer = endpoint.post(encode(body), delivery.now, query=query)
    return _check(endpoint, answer, "errcode", "errmsg", _DINGTALK_BUSY)


def send_wecom(endpoint: Endpoint, delivery: Delivery) -> str:
    content = _text(
        delivery, _inert(delivery.page.person), lambda text: len(text.encode()) <= MAX_WECOM_BYTES
    )
    text: dict[str, object] = {"content": content}
    if delivery.mention:
        field = "mentioned_mobile_list" if _MOBILE.fullmatch(delivery.mention) else "mentioned_list"
        text[field] = [delivery.mention]
    answer = endpoint.post(encode({"msgtype": "text", "text": text}), delivery.now)
    return _check(endpoint, answer, "errcode", "errmsg", _WECOM_BUSY)


def _text(delivery: Delivery, mention: str, fits: Callable[[str], bool]) -> str:
    def render(page: Page) -> str:
        if page.action in ("acknowledge", "resolve"):
            return _inert(plain_text(page))
        return f"{mention if delivery.mention else _inert(page.person)} {_inert(plain_text(page))}"

    return render(fit(delivery.page, lambda page: fits(render(page))))


def _inert(text: str) -> str:
    return _MARKUP.sub(lambda match: _LOOKALIKES[match[0]], text)


def _sign(key: str, message: str) -> str:
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()


def _check(
    endpoint: Endpoint, answer: bytes, code_key: str, words_key: str, busy: Mapping[int, float]
) -> str:
    try:
        fields = msgspec.json.decode(answer, type=dict[str, object])
        code = msgspec.convert(fields.get(code_key), int, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise endpoint.stranger(answer) from None
    if code == 0:
        return ""
    reason = f"{endpoint.service} answered error {code}: {endpoint.quoted(str(fields.get(words_key, '')))}"
    raise Unavailable(reason, busy[code]) if code in busy else Refused(reason)
