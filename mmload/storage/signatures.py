"""Signatures and passwords in URLs: the parts that grant access to a file, and do not name it."""

import re

from mmload.storage import urls

_V4 = ("algorithm", "credential", "date", "expires", "signedheaders", "security-token")
# Each signature's parameter, with those that mean nothing but access when they come with it.
_SIGNATURES = {
    "x-amz-signature": {f"x-amz-{name}" for name in _V4},
    "x-goog-signature": {f"x-goog-{name}" for name in _V4},
    "signature": {
        *("expires", "policy", "key-pair-id", "keyname", "awsaccesskeyid", "googleaccessid"),
        "x-amz-security-token",
    },
    "sig": {
        *("sv", "ss", "srt", "sr", "sp", "st", "se", "si", "sip", "spr", "sdd"),
        *("skoid", "sktid", "skt", "ske", "sks", "skv"),
    },
    "access_token": set(),
}
_USER_INFO = re.compile(r"(?<=://)([^/?:]*)(:[^/?]*)?@")


def unsigned(url: str) -> str:
    """Return a URL less its password and signature. In doubt, a parameter stays."""
    # Outside HTTP the user may choose the place, as in abfs://container@account.
    scheme_end = url.find("://") + 3
    if user := _USER_INFO.match(url, scheme_end):
        url = url[:scheme_end] + ("" if urls.is_web(url) else f"{user[1]}@") + url[user.end() :]
    path, query = urls.split_query(url)
    parameters = [(each.partition("=")[0].lower(), each) for each in query[1:].split("&")]
    signing = {
        other
        for name, _ in parameters
        if name in _SIGNATURES
        for other in (name, *_SIGNATURES[name])
    }
    kept = "&".join(each for name, each in parameters if name not in signing)
    return f"{path}?{kept}" if kept else path
