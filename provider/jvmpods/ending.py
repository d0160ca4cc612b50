"""What a job's end gives its task: a result, or an exception."""

from __future__ import annotations

from typing import Any, NamedTuple

from jvmpods.exceptions import JobError
from jvmpods.failures import exception_for
from jvmpods.job import Job
from jvmpods.outlets import add_to_outlets
from jvmpods.xcom import read_xcom
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.launch.job_log import JobLog


class Ending(NamedTuple):
    job: Job
    context: Any
    log: JobLog
    multiple_outputs: bool
    xcom: bytes | bytearray

    def result(self, outlets: str | None) -> Any:
        try:
            add_to_outlets(outlets, self.context, self.log.own.warning)
            return self._read_xcom()
        except LaunchError as error:
            diagnosis = Diagnosis(error.diagnosis.reason, f"{error.diagnosis.message} It exited with code 0.")
            raise exception_for(diagnosis, exit_code=0) from None

    def push_xcom(self) -> None:
        """For a task that fails, of which Airflow pushes nothing. Nothing here may hide that failure."""
        try:
            if (value := self._read_xcom()) is not None:
                for key, part in {**(value if self.multiple_outputs else {}), "return_value": value}.items():
                    self.context["ti"].xcom_push(key, part)
        except Exception as error:
            self.log.own.warning(f"The job's XCom is not pushed. {error}")

    def failure(self, diagnosis: Diagnosis, code: int | None) -> JobError:
        # The code of a job that was killed for its memory, or with its pod, is not its own.
        code, message = code if diagnosis.reason is Reason.JVM_EXITED else None, diagnosis.message
        if final := code is not None and code in (self.job.fail_on_exit_code or ()):
            message += " That code is in fail_on_exit_code, so the task is not retried."
        # Only here, and not in the JvmTask: nothing but Airflow can mask it.
        if excerpt := self.log.failure_excerpt():
            message += f" From its output:\n{excerpt}"
        return exception_for(Diagnosis(diagnosis.reason, message), exit_code=code, final=final)

    def _read_xcom(self) -> Any:
        return read_xcom(self.xcom, multiple_outputs=self.multiple_outputs) if self.job.do_xcom_push else None
