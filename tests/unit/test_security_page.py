"""Each sentence and table row of docs/security.md has a test, and each of those tests exists."""

import hashlib
import re
from types import SimpleNamespace

import pytest

from devenv.tools import ROOT
from jvmpods_link.transport import transfer
from tests.chart.test_docs import page

AIRFLOWS_RIGHTS = "test_airflow_has_the_least_rights_and_only_where_named"
BAD_CLIENTS = "test_bad_clients_are_refused_and_counted_and_no_other_task_notices"
DEFAULTS = "test_by_default_any_claim_image_config_map_label_and_placement_pass"
IN_CLEAR = "test_settings_and_what_a_jvm_prints_while_booting_stand_in_its_jvm_task"
JOINS = "test_the_next_try_joins_the_jvm_of_a_killed_worker"
LEVELS = "test_our_verdict_on_each_pod_is_the_api_servers"
NO_LEAK = "test_secrets_reach_no_object_event_pod_log_or_command_line"
NO_REACH = "test_no_policy_lets_a_template_reach_the_operator_or_the_sidecar"
REFUSALS = "test_a_refusal_names_the_value_that_allows_it"

CLAIMS = {
    "| Airflow's worker |": [AIRFLOWS_RIGHTS],
    "| The operator |": [
        "test_the_operator_reads_only_its_own_secret_and_has_nothing_elsewhere",
        "test_only_the_crds_are_cluster_wide",
    ],
    "| The sidecar |": ["test_the_sidecars_token_is_no_use_at_the_api_server"],
    "| The JVM |": [NO_LEAK],
    "only the six settings": [NO_LEAK],
    "Task output goes to Airflow": [NO_LEAK],
    "creates pods for whoever": [
        "test_a_hand_made_jvm_task_cannot_touch_the_sidecar_and_fails_without_harming_others"
    ],
    "checks each finished pod": ["test_a_recipe_that_changes_after_its_first_pod_is_checked_again"],
    "By default a pod may use": ["test_a_task_gets_no_more_rights_than_the_chart_allows", LEVELS],
    "A refusal names": [REFUSALS],
    "may mount any PersistentVolumeClaim": [DEFAULTS],
    "that includes the claims": [DEFAULTS],
    "List the claims": [REFUSALS],
    "any image and any size": [DEFAULTS, "test_by_default_a_pod_may_have_any_size"],
    "bound those, whichever layer": [
        "test_each_image_of_a_pod_must_be_allowed",
        "test_a_pod_cannot_slip_past_the_most",
        "test_the_charts_policy_bounds_what_a_bundle_asks_for",
    ],
    "does not limit ConfigMaps": [DEFAULTS],
    "cannot choose the namespace": [
        "test_it_cannot_set_what_belongs_to_the_administrator",
        "test_its_paths_cannot_leave_the_bundle",
    ],
    "can name any service account": ["test_it_may_name_an_account_and_a_secret", REFUSALS],
    "means what that Pod Security Standard means": [LEVELS],
    "Our pods meet `restricted`": [LEVELS, "test_two_restricted_replicas_serve_the_published_ca"],
    "| `baseline` |": [LEVELS, REFUSALS],
    "| `restricted` |": [LEVELS, "test_a_mistake_is_refused_by_name"],
    "may never use the operator's own": [NO_REACH],
    "may not give the sidecar": [NO_REACH, "test_the_sidecar_keeps_its_context_and_shares_the_pods_groups"],
    "does share the pod's groups": ["test_the_sidecar_keeps_its_context_and_shares_the_pods_groups"],
    "let a task mount its node's root": [REFUSALS],
    "| Both ends verify the relay |": [
        "test_a_relay_with_another_ca_is_not_trusted",
        "test_the_relay_speaks_no_tls_before_1_3",
    ],
    "| The worker proves its task |": [BAD_CLIENTS, NO_LEAK],
    "| The sidecar proves its pod |": [
        BAD_CLIENTS,
        "test_an_issuer_with_an_untrusted_certificate_is_not_believed",
    ],
    "| Replicas prove themselves to each other |": ["test_who_is_told_and_who_is_believed"],
    "across namespaces": ["test_a_new_try_waits_for_one_in_another_namespace"],
    "| The ends know each other |": [
        "test_an_end_never_talks_to_a_second_peer",
        "test_the_old_worker_is_refused_when_it_comes_back",
    ],
    "| A later try proves that it may join |": [
        JOINS,
        "test_without_the_secret_nobody_joins_and_the_detached_jvm_is_stopped",
    ],
    "| A sent JAR is the worker's |": [
        "test_the_cache_verifies_uploads_and_serves_a_pod_only_its_own_jars",
        "test_the_sidecar_keeps_no_jar_with_another_sha256",
    ],
    "is of the pod's own kind |": [
        "test_an_archive_serves_only_what_made_it",
        "test_only_a_chosen_pod_adds_an_archive_and_an_evicted_one_is_made_again",
    ],
    "can alter the class-data archive": [
        "test_an_sdk_task_leaves_an_archive_for_later_cold_pods",
        "test_without_one_the_jvm_gets_no_flag_of_ours_for_it",
    ],
    "sends no credential to the issuer": [
        "test_the_default_install_finds_the_issuers_keys_and_says_when_it_cannot",
        "test_neither_the_api_server_nor_an_issuer_that_a_token_names_is_dialled",
    ],
    "A client with a bad credential": [BAD_CLIENTS],
    "restrict who can reach it": ["test_network_policy_admits_those_who_dial_the_relay"],
    "does not log or store them": [NO_LEAK],
    "need a release each": ["test_mapped_tasks_and_other_installations_do_not_wait_for_each_other"],
    "appear in the `JvmTask` and the pod": [IN_CLEAR],
    "For a password": ["test_a_recipes_values_allow_its_pods", NO_LEAK],
    "before it has connected is quoted": [IN_CLEAR],
    "can take the task over": [JOINS, "test_a_job_that_ended_meanwhile_gives_its_result_and_nothing_starts"],
    "may patch a `JvmTask`": [
        "test_dump_reaches_the_log_and_the_terminal_without_the_tasks_output",
        "test_a_secret_without_its_annotation_is_refused",
    ],
    "Workers that share a namespace": [
        AIRFLOWS_RIGHTS,
        "test_racing_tasks_never_share_a_pod_and_the_pool_never_overshoots",
        "test_a_200_mb_bundle_leaves_the_worker_once_in_bounded_memory",
    ],
    "can borrow its account": ["test_the_right_to_create_pods_is_enough_to_name_the_operators_account"],
    "give it [a namespace of its own]": [AIRFLOWS_RIGHTS],
}


def statements():
    for block in page("security").split("\n\n"):
        if block.startswith("|"):
            yield from block.splitlines()[2:]
        elif not block.startswith("#"):
            yield from re.split(r"(?<=\.)\** ", " ".join(block.replace("\n> ", " ").split()))


def test_each_statement_is_one_claim():
    found = {text: [words for words in CLAIMS if words in text] for text in statements()}
    assert [text for text, claims in found.items() if len(claims) != 1] == []
    assert sorted(words for (words,) in found.values()) == sorted(CLAIMS)


def test_the_tests_of_each_claim_exist():
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert {name for names in CLAIMS.values() for name in names if f"def {name}(" not in sources} == set()


def test_the_sidecar_keeps_no_jar_with_another_sha256(tmp_path):
    client = SimpleNamespace(request=lambda *_: SimpleNamespace(blocks=lambda: [b"served"]))
    path = tmp_path / "a.jar"
    with pytest.raises(ConnectionError, match="instead of"):
        transfer.download(client, hashlib.sha256(b"the worker's").hexdigest(), str(path))
    assert not path.exists()
    transfer.download(client, hashlib.sha256(b"served").hexdigest(), str(path))
    assert path.read_bytes() == b"served"
