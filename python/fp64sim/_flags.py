"""The library's messages name the command's flags. Python's callers get the keywords that they have instead."""

import re

WORDS = "pytorch|tensorflow|same|valid|full|direct|fft|auto|cpu|cuda|reference|all|[xyz]{3}"
SWITCHES = "fresh|transpose|flip"
OTHERS = (
    "axes|backend|bias|boundary|center|decomposition|devices|dilations|dtype|groups|layout|memory|method|out"
    "|output-padding|padding|ranks|restart|set|strides|threads|walltime"
)
PATTERN = re.compile(
    # The user's own text is in quotes, or is a line of the config, and a whole command is in backticks.
    r"(?P<kept>(?<!\w)'[^'\n]*'|`[^`\n]*`|^ *\d+ \|.*$)"
    r"|(?<![^\s(])--(?:"
    r"set '(?P<key>[^='\n]+)=(?P<value>[^'\n]*)'"
    rf"|(?P<switch>{SWITCHES})"
    rf"|(?P<name>{OTHERS})(?: (?:(?P<word>{WORDS})|(?P<bare>\d+|[A-Z]+)|(?P<path>\S+\.h5)))?"
    r")(?![\w-])",
    re.MULTILINE,
)


def _keyword(found: re.Match[str]) -> str:
    if found["kept"]:
        return found["kept"]
    if found["key"]:
        return f'set={{"{found["key"]}": {found["value"]}}}'
    if found["switch"]:
        return f"{found['switch']}=True"
    name = found["name"].replace("-", "_")
    if text := found["word"] or found["path"]:
        return f'{name}="{text}"'
    return f"{name}={found['bare']}" if found["bare"] else name


def with_keywords(message: str) -> str:
    return PATTERN.sub(_keyword, message) if "--" in message else message
