"""The `@tool` decorator: a typed function becomes a tool. Only using it imports pydantic."""

import inspect
import json
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    TypeAlias,
    TypedDict,
    Unpack,
    get_args,
    get_type_hints,
    overload,
)

import anyio.to_thread

from omk_agent_core.claims import Claim, Claims, reads, writes
from omk_agent_core.docstrings import split_docstring
from omk_agent_core.hooks import awaited
from omk_agent_core.messages import Image, Text
from omk_agent_core.paths import resolve_path
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool, ToolContext, ToolError, ToolResult

if TYPE_CHECKING:
    from pydantic import BaseModel, GetCoreSchemaHandler, TypeAdapter, ValidationInfo

_CONTEXT_TYPES = (ToolContext, ToolContext | None)


class _ClaimedPath:
    """Validating such a value resolves it and notes its claim, however deeply it is nested."""

    def __init__(self, claim: Callable[[Path], Claim]) -> None:
        self._claim = claim

    def __get_pydantic_core_schema__(self, source: type, handler: "GetCoreSchemaHandler") -> object:
        from pydantic import PlainValidator

        validator = PlainValidator(self._validate, json_schema_input_type=str)
        return validator.__get_pydantic_core_schema__(source, handler)

    def _validate(self, written: object, info: "ValidationInfo") -> Path:
        if not isinstance(written, str | Path):
            raise ValueError("a path must be a string")
        context: tuple[Path, list[Claim]] = info.context or (Path.cwd(), [])
        cwd, claims = context
        path = resolve_path(str(written), cwd)
        claims.append(self._claim(path))
        return path


ReadPath: TypeAlias = Annotated[Path, _ClaimedPath(reads)]
"""A file or folder that the tool reads. The function gets an absolute path."""
WritePath: TypeAlias = Annotated[Path, _ClaimedPath(writes)]
"""A file or folder that the tool writes, and may read. The function gets an absolute path."""


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    label: str
    claims: Sequence[Claim] | Callable[[JsonObject, Path], Claims]
    """What a call touches besides its `ReadPath` and `WritePath` arguments."""
    parallel: bool
    """It touches nothing that another call does."""
    side_effect_free: bool
    """It only reads: it runs beside other reads, and may start before the reply has ended."""
    timeout_ms: float


@overload
def tool(function: Callable[..., object], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., object]], Tool]: ...
def tool(
    function: Callable[..., object] | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Callable[..., object]], Tool]:
    """Make a tool of a plain or async function, from its name, type hints and docstring.

    A plain function runs in a thread. It may return text, content blocks, a `ToolResult`, or any
    value that can be written as JSON. A tool that says nothing of what it touches runs alone.
    """
    if function is None:
        return lambda decorated: tool(decorated, **options)
    if not callable(function):
        raise TypeError(f"A tool is made from a function, not a {type(function).__name__}.")
    if unknown := options.keys() - ToolOptions.__optional_keys__:
        raise TypeError(f"tool() has no option {', '.join(sorted(unknown))}.")
    adapter = _Adapter(function, options.get("claims", ()))
    claims_something = adapter.has_paths or "claims" in options
    alone = not (claims_something or options.get("parallel") or options.get("side_effect_free"))
    return Tool(
        name=options.get("name", adapter.name),
        description=options.get("description", adapter.description),
        parameters=adapter.schema(),
        execute=adapter.execute,
        label=options.get("label"),
        execution_mode="sequential" if alone else "parallel",
        resource_claims=adapter.claims if claims_something else None,
        timeout_ms=options.get("timeout_ms"),
        side_effect_free=options.get("side_effect_free", False),
    )


class _Adapter:
    """Between JSON arguments and a Python function."""

    def __init__(
        self,
        function: Callable[..., object],
        claims: Sequence[Claim] | Callable[[JsonObject, Path], Claims],
    ) -> None:
        self._function = function
        self._claims = claims
        defined = function.func if isinstance(function, partial) else function
        self.name: str = getattr(defined, "__name__", type(defined).__name__)
        self.description, notes = split_docstring(inspect.getdoc(defined) or "")
        parameters = list(inspect.signature(function, eval_str=True).parameters.values())
        for parameter in parameters:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{self.name} cannot be a tool: {parameter} is not passed by name.")
        bound = function.keywords if isinstance(function, partial) else {}
        self._contexts = [p.name for p in parameters if p.annotation in _CONTEXT_TYPES]
        asked = [p for p in parameters if p.name not in self._contexts and p.name not in bound]
        self.has_paths = any(_holds_path(p.annotation, set()) for p in asked)
        self._names = [p.name for p in asked]
        self._model = _arguments_model(self.name, asked, notes)

    def schema(self) -> JsonObject:
        from pydantic.json_schema import GenerateJsonSchema

        class Untitled(GenerateJsonSchema):
            """A title repeats the field's name, at the cost of tokens in every request."""

            def field_title_should_be_set(self, schema: object) -> bool:
                return False

        schema = self._model.model_json_schema(schema_generator=Untitled)
        del schema["title"]
        return schema

    def claims(self, args: JsonObject, cwd: Path) -> Claims:
        declared = self._claims(args, cwd) if callable(self._claims) else self._claims
        if declared == "exclusive":
            return declared
        found = list(declared)
        self._model.model_validate(args, context=(cwd, found))
        return found

    async def execute(self, args: JsonObject, context: ToolContext) -> ToolResult:
        keywords = self._keywords(args, context.cwd) | dict.fromkeys(self._contexts, context)
        if inspect.iscoroutinefunction(self._function):
            value = await self._function(**keywords)
        else:
            # A thread cannot be cancelled, so this waits for it: until then the work has not ended.
            # Under anyio's shared limiter, it would queue behind other calls while its timer ran.
            unshared = anyio.CapacityLimiter(1)
            value = await awaited(
                await anyio.to_thread.run_sync(self._call, keywords, limiter=unshared)
            )
        if isinstance(value, AsyncIterator):
            value = [item async for item in value]
        return _as_result(value)

    def _call(self, keywords: dict[str, object]) -> object:
        """A lazy value, such as `path.glob()`, does its work here and not on the event loop."""
        value = self._function(**keywords)
        return list(value) if isinstance(value, Iterator) else value

    def _keywords(self, args: JsonObject, cwd: Path) -> dict[str, object]:
        from pydantic import ValidationError

        try:
            values = self._model.model_validate(args, context=(cwd, []))
        except ValidationError as error:
            lines = (f"\n- {'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"Invalid arguments for {self.name}:{''.join(lines)}") from error
        return {name: getattr(values, f"field_{name}") for name in self._names}


def _arguments_model(
    name: str, parameters: Sequence[inspect.Parameter], notes: dict[str, str]
) -> "type[BaseModel]":
    from pydantic import ConfigDict, Field, PydanticSchemaGenerationError, create_model

    fields: dict[str, Any] = {}
    for parameter in parameters:
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        settings: dict[str, Any] = {"alias": parameter.name}
        if note := notes.get(parameter.name) or _annotated_note(annotation):
            settings["description"] = note
        if parameter.default is not None and _holds_path(annotation, set()):
            settings["validate_default"] = True  # a default path is resolved and claimed too
        default = ... if parameter.default is parameter.empty else parameter.default
        # The prefix frees the names that pydantic keeps for itself, such as `json` and `schema`.
        fields[f"field_{parameter.name}"] = (Annotated[annotation, Field(**settings)], default)
    try:
        return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
    except PydanticSchemaGenerationError as error:
        advice = "a model can give it only JSON. Bind other arguments with functools.partial"
        raise TypeError(f"{name} cannot be a tool: {advice}.") from error


def _annotated_note(annotation: object) -> str | None:
    """The text in `Annotated[int, "How many."]`."""
    return next((n for n in getattr(annotation, "__metadata__", ()) if isinstance(n, str)), None)


def _holds_path(annotation: object, seen: set[type]) -> bool:
    inner = list(get_args(annotation))
    if isinstance(annotation, type) and annotation not in seen:
        seen.add(annotation)
        if fields := getattr(annotation, "model_fields", None):
            inner += [field.rebuild_annotation() for field in fields.values()]
        else:
            inner += get_type_hints(annotation, include_extras=True).values()
    return isinstance(annotation, _ClaimedPath) or any(_holds_path(part, seen) for part in inner)


def _as_result(value: object) -> ToolResult:
    if isinstance(value, ToolResult):
        return value
    if value is None or isinstance(value, str | Path):
        return ToolResult.of("Done." if value is None else str(value))
    blocks = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(block, Text | Image) for block in blocks):
        return ToolResult(tuple(b if isinstance(b, Text | Image) else Text(str(b)) for b in blocks))
    plain = _any_value().dump_python(value, mode="json", fallback=str)
    return ToolResult.of(json.dumps(plain, ensure_ascii=False))


@cache
def _any_value() -> "TypeAdapter[object]":
    from pydantic import TypeAdapter

    return TypeAdapter(Any)
