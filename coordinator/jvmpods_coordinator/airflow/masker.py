"""The secrets that Airflow masks in this process. It has no public way to list them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from airflow.sdk._shared.secrets_masker import _secrets_masker
from airflow.sdk.log import mask_secret


class AirflowMasker:
    def __init__(self) -> None:
        self._masker = _secrets_masker()

    def known(self) -> set[str]:
        return {re.sub(r"\\(.)", r"\1", pattern, flags=re.DOTALL) for pattern in list(self._masker.patterns)}

    def add(self, secrets: Iterable[str]) -> None:
        """It asks the supervisor only if one is new. Airflow would warn of one that is too short to mask."""
        masker = self._masker
        long_enough = (secret for secret in secrets if len(secret) >= masker.min_length_to_mask)
        if new := {secret for secret in long_enough if re.escape(secret) not in masker.patterns}:
            mask_secret([*new])

    def add_lines(self) -> None:
        """Output is masked line by line, in which a secret of several lines would never be found."""
        if any("\n" in pattern or "\r" in pattern for pattern in list(self._masker.patterns)):
            split = (secret for secret in self.known() if "\n" in secret or "\r" in secret)
            self.add(line.strip() for secret in split for line in secret.splitlines())

    def redact(self, text: str) -> str:
        return str(self._masker.redact(text))

    def is_sensitive(self, name: str) -> bool:
        # Airflow's names have underscores.
        return bool(self._masker.should_hide_value_for_key(re.sub(r"[-.]", "_", name)))
