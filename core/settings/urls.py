"""Settings that hold the address of a service."""

from urllib.parse import urlsplit


def check_service_url(url: str, setting: str, example: str) -> None:
    """Raise ValueError unless this is a plain HTTP address. It may hold a secret, so it is never quoted."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.query or parts.fragment or any(character.isspace() for character in url):
        raise ValueError(f'{setting} must be an http or https address, like "{example}"')
    if "@" in parts.netloc:
        raise ValueError(f"{setting} must not hold a user or password; secrets come from the environment")
