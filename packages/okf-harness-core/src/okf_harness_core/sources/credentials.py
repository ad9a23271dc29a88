"""Keeping credentials out of stored addresses, which the next checkpoint would commit."""

import re
from urllib.parse import unquote

from okf_harness_core.records import Notice

_ALWAYS = re.compile(
    r"(access|auth|bearer|id|oauth|private|refresh|security|session)token"
    r"|(api|access|secret|subscription)key|apitoken|clientsecret|passw(or)?d|pwd|jwt|authorization"
    r"|x(amz|goog|oss)(signature|credential|securitytoken)|awsaccesskeyid|jsessionid|phpsessid"
)
# With a short value these are as likely to name a page: token=USDT, signature=int.
_IF_LONG = ("auth", "authkey", "secret", "sessionid", "sig", "signature", "token")
_LONG = 16
_PARAMETER = re.compile(r"(?<=[?&#;])([^=?&#;/]+)=([^?&#;]*)&?")


def without_credentials(address: str, warnings: list[Notice]) -> str:
    """A normalised URL less the parameters that grant access, wherever in it they stand."""
    removed: list[str] = []

    def kept(match: re.Match[str]) -> str:
        name, value = re.sub("[-_]", "", unquote(match[1]).lower()), match[2]
        is_secret = _ALWAYS.fullmatch(name) or (name in _IF_LONG and len(value) >= _LONG)
        if not is_secret and not value.startswith(("AIza", "eyJhbGci")):  # A Google key; a JWT.
            return match[0]
        removed.append(match[1])
        return ""

    cleaned = _PARAMETER.sub(kept, address)
    if not removed:
        return address
    message = f"The URL is stored without {', '.join(removed)}, which may grant access."
    warnings.append(Notice("URL_CREDENTIALS_REMOVED", message))
    return re.sub(r"[?&;]+(?=#|$)|;(?=\?)|[?&;]*#$", "", cleaned)
