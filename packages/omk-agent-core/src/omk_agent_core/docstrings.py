"""A function's docstring, split into what it does and what each parameter is."""

import re

_ARGUMENTS = r"(?:Args|Arguments|Parameters|Params|Keyword Args)"
_GOOGLE_SECTION = rf"(?m)^{_ARGUMENTS}:[ \t]*\n((?:[ \t]+.*\n|\n)+)"
_GOOGLE_ENTRY = r"(?m)^([ \t]+)(?P<name>\w+)(?: ?\(.*?\))?:(?P<text>.*\n(?:\1[ \t]+.*\n)*)"
_NUMPY_SECTION = rf"(?m)^{_ARGUMENTS}\n-+\n((?:(?!.*\n-+\n).*\n)+)"
_NUMPY_ENTRY = r"(?m)^(?P<name>\w+)(?: ?:.*)?\n(?P<text>(?:[ \t]+.*\n)+)"
_SPHINX_SECTION = r"(?m)^((?::(?:param|type) .*\n(?:[ \t]+.*\n)*)+)"
_SPHINX_ENTRY = r"(?m)^:param (?:[^:\n]+ )?(?P<name>\w+):(?P<text>.*\n(?:[ \t]+.*\n)*)"


def split_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """Reads the Google, NumPy and Sphinx styles, from text cleaned as `inspect.getdoc` does."""
    description, parameters = docstring + "\n", {}
    for section, entry in (
        (_GOOGLE_SECTION, _GOOGLE_ENTRY),
        (_NUMPY_SECTION, _NUMPY_ENTRY),
        (_SPHINX_SECTION, _SPHINX_ENTRY),
    ):
        for body in re.findall(section, description):
            for found in re.finditer(entry, body):
                parameters[found["name"]] = " ".join(found["text"].split())
        description = re.sub(section, "", description)
    return description.strip(), parameters
