"""`@task.jvm`: the function returns the arguments of `main`, as that of `@task.bash` returns the command."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk.bases.decorator import DecoratedOperator, TaskDecorator, task_decorator_factory

from jvmpods.arguments import check_partial, without_resources
from jvmpods.operators import JvmOperator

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
        return JvmOperator.execute(self, context)

    def execute_complete(self, context: Context, event: Any = None) -> Any:
        # Again, so that the secrets among its arguments are masked in the rest of the output too.
        with self._sparing_deferred_job(context, "The function"):
            self._call_function(context)
        return super().execute_complete(context, event)

    def _call_function(self, context: Context) -> None:
        kwargs = determine_kwargs(self.python_callable, self.op_args, {**context, **self.op_kwargs})
        # Not rendered again: the function has the context, and what it returns may be anybody's text.
        self.args = self.python_callable(*self.op_args, **kwargs)


def jvm_task(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> TaskDecorator:
    if "args" in kwargs:
        raise ValueError("@task.jvm takes no args: return them from the function.")
    check_partial(kwargs)
    return task_decorator_factory(
        python_callable, decorated_operator_class=_JvmDecoratedOperator, **without_resources(kwargs)
    )
