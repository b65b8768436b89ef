"""A GitHub App on the local GitHub, with a key that is made for each run of the tests."""

from functools import cache
from itertools import count

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.github_routes import stamp
from tests.support.github_server import REPO, Account, Reply, problem

APP_ID = 4711
LOGIN = "firstfault-app[bot]"
TOKEN_SECONDS = 3_600


@cache
def _key():
    return rsa.generate_private_key(65537, 2048)


class App:
    def __init__(self, server, *owners):
        self.server, self.owners = server, owners
        self.tokens = []
        formats = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL)
        self.key = _key().private_bytes(*formats, serialization.NoEncryption()).decode()
        self._itself, self._serial = Account("the App itself"), count()
        server.other_credentials = self._check_proof
        server.route("GET", REPO + "/installation", self._find)
        server.route("POST", r"/app/installations/\d+/access_tokens", self._grant)

    def _check_proof(self, token, request):
        if not request.path.endswith(("/installation", "/access_tokens")):
            return None
        try:
            unchecked = {"verify_exp": False, "verify_iat": False}  # PyJWT would use the real time
            claims = jwt.decode(token, _key().public_key(), ["RS256"], unchecked, issuer=str(APP_ID))
        except jwt.InvalidTokenError:
            return None
        return self._itself if claims["iat"] <= request.at < claims["exp"] <= request.at + 600 else None

    def _find(self, request, repo):
        owner = repo.partition("/")[0]
        if request.account is not self._itself or owner not in self.owners:
            return problem(404, "Not Found")
        return Reply(200, {"id": self.owners.index(owner) + 1})

    def _grant(self, request):
        if request.account is not self._itself:
            return problem(401, "A JSON web token could not be decoded")
        token, until = f"ghs_{APP_ID}_{next(self._serial):040}", request.at + TOKEN_SECONDS
        self.server.accounts[token] = Account(LOGIN, expires_at=until)
        self.tokens.append(token)
        return Reply(201, {"token": token, "expires_at": stamp(until)})
