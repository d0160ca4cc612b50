"""`@task.jvm`: the function returns the arguments of `main`, as that of `@task.bash` returns the command."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk.bases.decorator import DecoratedOperator, _TaskDecorator

from jvmpods.mapped import adopt
from jvmpods.operators import JvmOperator, check_partial
from jvmpods.pod_arguments import for_mapping, without_resources

try:
    from airflow.sdk.bases.decorator import determine_kwargs
except ImportError:  # Airflow 3.1
    if not TYPE_CHECKING:
        from airflow.utils.operator_helpers import determine_kwargs

if TYPE_CHECKING:
    from airflow.sdk import Context


class _JvmDecoratedOperator(DecoratedOperator, JvmOperator):
    template_fields: Sequence[str] = (*DecoratedOperator.template_fields, *JvmOperator.template_fields)
    template_fields_renderers = {
        **DecoratedOperator.template_fields_renderers,
        **JvmOperator.template_fields_renderers,
    }
    custom_operator_name = "@task.jvm"
    overwrite_rtif_after_execution = True

    def execute(self, context: Context) -> Any:
        self._call_function(context)
        with self._failing_plainly():
            return JvmOperator.execute(self, context)

    def execute_complete(self, context: Context, event: Any = None) -> Any:
        # Again, so that the secrets among its arguments are masked in the rest of the output too.
        with self._sparing_deferred_job(context, "The function"):
            self._call_function(context)
        with self._failing_plainly():
            return super().execute_complete(context, event)

    def _call_function(self, context: Context) -> None:
        kwargs = determine_kwargs(self.python_callable, self.op_args, {**context, **self.op_kwargs})
        # Not rendered again: the function has the context, and what it returns may be anybody's text.
        self.args = self.python_callable(*self.op_args, **kwargs)


class _JvmDecorator(_TaskDecorator[..., Any, _JvmDecoratedOperator]):
    """Airflow's own would take a pod's `resources` for its argument of that name, and fail."""

    def override(self, **kwargs: Any) -> Any:
        return super().override(**_checked(kwargs, self.kwargs["task_id"]))

    def _expand(self, expand_input: Any, *, strict: bool) -> Any:
        output: Any = _TaskDecorator._expand(
            super().override(**for_mapping(self.kwargs)), expand_input, strict=strict
        )
        del adopt(output.operator).partial_kwargs["resources"]
        return output


def jvm_task(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
    given = _checked(kwargs, "@task.jvm")
    outputs = (
        {} if (multiple := given.pop("multiple_outputs", None)) is None else {"multiple_outputs": multiple}
    )

    def decorate(function: Callable[..., Any]) -> _JvmDecorator:
        return _JvmDecorator(
            function=function, operator_class=_JvmDecoratedOperator, kwargs={**given}, **outputs
        )

    return decorate if python_callable is None else decorate(python_callable)


def _checked(kwargs: dict[str, Any], task_id: str) -> dict[str, Any]:
    if "args" in kwargs:
        raise ValueError("@task.jvm takes no args: return them from the function.")
    check_partial(_JvmDecoratedOperator, {"task_id": task_id, **kwargs})
    return without_resources(kwargs)
