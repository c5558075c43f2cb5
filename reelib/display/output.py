"""Where an output goes: to the running notebook, or to the command's record of the run."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

Output = dict[str, Any]

_record: ContextVar[list[Output] | None] = ContextVar("record", default=None)


def publish(data: dict[str, Any], metadata: dict[str, Any] | None = None) -> None:
    """Show an output, given in each of its media types."""
    record = _record.get()
    if record is not None:
        record.append({"output_type": "display_data", "data": data, "metadata": metadata or {}})
        return
    from IPython.display import display

    display(data, raw=True, metadata=metadata)


def show_html(html: str) -> None:
    """Show HTML whose text is already escaped."""
    publish({"text/html": str(html)})


@contextmanager
def recording(outputs: list[Output]) -> Iterator[None]:
    """Add what is published to `outputs`, in the form that a notebook's file has."""
    token = _record.set(outputs)
    try:
        yield
    finally:
        _record.reset(token)


def render(template: str, **values: Any) -> Markup:
    """Fill in one of the Jinja templates. Every value is escaped, unless it is `Markup`."""
    return Markup(_templates().get_template(template).render(values))


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("reelib.display"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
