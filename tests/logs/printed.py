"""A job's real log, with a list in place of Airflow's loggers and a clock that the test moves."""

import re
from types import SimpleNamespace

from jvmpods_coordinator.launch import job_log
from jvmpods_link.protocol.messages import MAX_PAYLOAD, Channel, Data

OUT, ERR = Channel.STDOUT, Channel.STDERR


class Printed:
    def __init__(self, monkeypatch, secrets=(), format_output=None):
        self.records, self.now = [], 1000.0
        self.seconds_for_a_record = 0
        monkeypatch.setattr(job_log, "time", SimpleNamespace(monotonic=lambda: self.now))
        pattern = re.compile("|".join(map(re.escape, secrets)) or "(?!)")
        masker = SimpleNamespace(known=lambda: set(secrets), redact=lambda text: pattern.sub("***", text))
        self.log = job_log.JobLog(masker, format_output, lambda name: self)

    def __getattr__(self, level):
        def write(text):
            self.records.append((level, text))
            self.now += self.seconds_for_a_record

        return write

    @property
    def texts(self):
        return [text for _, text in self.records]

    def print(self, text, channel=OUT, size=MAX_PAYLOAD):
        data = text if isinstance(text, bytes) else text.encode()
        for start in range(0, len(data), size):
            self.log.write(Data(0, channel, data[start : start + size]))
            self.log.write_due()
        return self

    def wait(self, seconds):
        """As the link does: it asks for what is due only when the log has said that something would be."""
        due = self.log.due_in
        self.now += seconds
        if due <= seconds:
            self.log.write_due()
        return self

    def end(self):
        self.log.flush()
        return self

    def excerpt(self):
        return self.end().log.failure_excerpt()
