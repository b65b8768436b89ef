"""Stand-ins for the hosted paging services. Each enforces what its service documents."""

import base64
import hashlib
import hmac
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "t0ken-in-the-address"
SECRET = "signing-secret"
ROUTING_KEY = "R" * 32


class Rejected(Exception):
    """Its arguments are the answer: a status, a body and perhaps headers."""


def require(condition, *answer):
    if not condition:
        raise Rejected(*answer)


def signed(key, message):
    return base64.b64encode(hmac.new(key.encode(), message.encode(), hashlib.sha256).digest()).decode()


class Service:
    """`accepted` has the bodies that it took, and `mentioned` whom they woke.

    Each entry of `faults` replaces one answer. "silence" takes the message and never answers.
    """

    path = ""
    settings = 'url_env = "{name}_URL"'
    rates = ()
    too_fast = (429, "rate_limited", {"Retry-After": "1"})

    def __init__(self, clock=time.time):
        self.clock, self.accepted, self.mentioned, self.faults, self.arrivals = clock, [], [], [], []
        self.name = type(self).__name__.lower()
        self._closing = threading.Event()
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                service._answer(self)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}{self.path}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def toml(self, more=""):
        own = self.settings.format(name=self.name, url=self.url)
        return f'[[channels]]\nname = "{self.name}"\ntype = "{self.name}"\n{own}\n{more}\n'

    def environ(self):
        return {f"{self.name}_URL": self.url, f"{self.name}_SECRET": SECRET, f"{self.name}_KEY": ROUTING_KEY}

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        raw = request.rfile.read(int(request.headers["Content-Length"]))
        fault = self.faults.pop(0) if self.faults else None
        try:
            status, body, *headers = fault if isinstance(fault, tuple) else self._take(request, raw)
        except Rejected as error:
            status, body, *headers = error.args
        if fault == "silence":
            self._closing.wait()
            return
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        request.send_response(status)
        for name, value in {"Content-Length": len(content), **dict(*headers)}.items():
            request.send_header(name, value)
        request.end_headers()
        request.wfile.write(content)

    def _take(self, request, raw):
        now, asked, own = self.clock(), urlsplit(request.path), urlsplit(self.path)
        query = dict(parse_qsl(asked.query))
        take = {own.path: self.take, **self.other_paths()}.get(asked.path)
        known = take and dict(parse_qsl(own.query)).items() <= query.items()
        require(known, *self.unknown(request.path))
        require(request.headers["Content-Type"] == "application/json", 415, "not JSON")
        for count, seconds in self.rates:
            require(sum(now - at < seconds for at in self.arrivals) < count, *self.too_fast)
        self.arrivals.append(now)
        body = json.loads(raw)
        answer = take(body, raw, query, request.headers)
        self.accepted.append(body)
        return answer

    def other_paths(self):
        return {}

    def unknown(self, path):
        return 404, f"Cannot POST {path}"


class PagerDuty(Service):
    """A service with the default urgency: each new alert rings, whatever its severity, and none lapses."""

    path = "/v2/enqueue"
    settings = 'key_env = "{name}_KEY"\nurl = "{url}"'
    rates = ((120, 60),)

    def __init__(self, clock=time.time):
        super().__init__(clock)
        self.alerts = []  # [key, state]
        self.changes = []
        self.titles = {}  # by the alert's key

    def other_paths(self):
        return {"/v2/change/enqueue": self.take_change}

    def take_change(self, body, raw, query, headers):
        valid = len(raw) <= 512_000 and 0 < len(body["payload"]["summary"]) <= 1024
        require(valid and body["routing_key"] == ROUTING_KEY, 400, {"status": "invalid event"})
        self.changes.append(body)
        return 202, {"status": "success", "message": "Change event processed"}

    def take(self, body, raw, query, headers):
        invalid = 400, {"status": "invalid event", "message": "Event object is invalid"}
        action, key = body["event_action"], body["dedup_key"]
        require(len(raw) <= 512_000 and len(key) <= 255 and body["routing_key"] == ROUTING_KEY, *invalid)
        require(action in ("trigger", "acknowledge", "resolve"), *invalid)
        alert = next((alert for alert in self.alerts if alert[0] == key and alert[1] != "resolve"), None)
        if action == "trigger":
            payload = body["payload"]
            require(0 < len(payload["summary"]) <= 1024 and payload["source"], *invalid)
            require(payload["severity"] in ("critical", "error", "warning", "info"), *invalid)
            require(all(link["href"] for link in body.get("links", ())), *invalid)
            if not alert:
                self.alerts.append([key, action])
                self.titles[key] = payload["summary"]
                self.mentioned.append(payload["custom_details"]["person"])
        elif alert:
            alert[1] = action
        return 202, {"status": "success", "message": "Event processed", "dedup_key": key}


class Slack(Service):
    path = f"/services/T0/B0/{TOKEN}"
    rates = ((1, 1),)

    def unknown(self, path):
        return 404, "no_service"

    def take(self, body, raw, query, headers):
        texts = [block["text"] for block in body["blocks"]]
        require(len(texts) <= 50 and all(0 < len(t["text"]) <= 3000 for t in texts), 400, "invalid_payload")
        marked_up = [text for text in texts if text["type"] == "mrkdwn"]
        for text in (body, *marked_up):
            self.mentioned += re.findall(r"<(?:@|!subteam\^|!)([^>]*)>", text["text"])
        for text in (text for text in marked_up if not text.get("verbatim")):
            self.mentioned += re.findall(r"@(here|channel|everyone)", text["text"])
        return 200, "ok"


class Feishu(Service):
    path = f"/open-apis/bot/v2/hook/{TOKEN}"
    settings = 'url_env = "{name}_URL"\nsecret_env = "{name}_SECRET"'
    rates = ((5, 1), (100, 60))
    too_fast = (400, {"code": 9499, "msg": "too many request"})

    def unknown(self, path):
        return 200, {"code": 19001, "msg": "param invalid: incoming webhook access token invalid"}

    def take(self, body, raw, query, headers):
        require(len(raw) <= 20_000 and body["msg_type"] == "text", 400, {"code": 9499, "msg": "Bad Request"})
        stamp = body.get("timestamp", "0")
        fresh = isinstance(stamp, str) and abs(int(stamp) - self.clock()) < 3600
        good = fresh and body["sign"] == signed(f"{stamp}\n{SECRET}", "")
        require(good, 200, {"code": 19021, "msg": "sign match fail"})
        self.mentioned += re.findall(r"""<at\s+(?:user_)?id=["']?([^"'>]*)""", body["content"]["text"])
        return 200, {"code": 0, "msg": "success"}


class DingTalk(Service):
    path = f"/robot/send?access_token={TOKEN}"
    settings = Feishu.settings
    rates = ((20, 60),)
    too_fast = (200, {"errcode": 660026, "errmsg": "sending too many messages per minute"})

    def unknown(self, path):
        return 200, {"errcode": 300005, "errmsg": "token is not exist"}

    def take(self, body, raw, query, headers):
        require(len(raw) <= 20_000 and body["msgtype"] == "text", 200, {"errcode": 460101, "errmsg": "long"})
        stamp = query.get("timestamp", "0")
        fresh = abs(int(stamp) / 1000 - self.clock()) < 3600
        good = fresh and query["sign"] == signed(SECRET, f"{stamp}\n{SECRET}")
        require(good, 200, {"errcode": 310000, "errmsg": "sign not match"})
        at = body.get("at", {})
        listed = [*filter(_is_mobile, at.get("atMobiles", ())), *at.get("atUserIds", ())]
        self.mentioned += [who for who in listed if f"@{who}" in body["text"]["content"]]
        return 200, {"errcode": 0, "errmsg": "ok"}


class WeCom(Service):
    path = f"/cgi-bin/webhook/send?key={TOKEN}"
    rates = ((20, 60),)
    too_fast = (200, {"errcode": 45009, "errmsg": "api freq out of limit"})

    def unknown(self, path):
        return 200, {"errcode": 93000, "errmsg": "invalid webhook url"}

    def take(self, body, raw, query, headers):
        text = body[body["msgtype"]]
        require(len(text["content"].encode()) <= 2048, 200, {"errcode": 40058, "errmsg": "exceed max length"})
        self.mentioned += re.findall(r"<@([^>]*)>", text["content"])
        self.mentioned += [
            *text.get("mentioned_list", ()),
            *filter(_is_mobile, text.get("mentioned_mobile_list", ())),
        ]
        return 200, {"errcode": 0, "errmsg": "ok"}


class Webhook(Service):
    path = f"/hook/{TOKEN}"
    settings = Feishu.settings

    def take(self, body, raw, query, headers):
        stamp = headers["X-Firstfault-Timestamp"]
        digest = hmac.new(SECRET.encode(), stamp.encode() + b"." + raw, hashlib.sha256).hexdigest()
        fresh = abs(int(stamp) - self.clock()) < 300
        require(fresh and headers["X-Firstfault-Signature"] == f"sha256={digest}", 401, "bad signature")
        self.mentioned += [body["person_id"]] if body["action"] == "trigger" and body["person_id"] else []
        return 204, ""


def _is_mobile(text):
    return re.fullmatch(r"[+\d-]+", text)
