"""The medians as a bar chart, in SVG."""

from __future__ import annotations

from benchmarks.result import Result

_OURS, _OTHERS = "#1a7f64", "#8b949e"
_PANELS = {
    ("start_ms", "Until the task's first line"): {
        "warm": "jvmpods, warm",
        "warm_fresh_worker": "jvmpods, warm, fresh worker process",
        "cold": "jvmpods, cold",
        "cold_first": "jvmpods, cold, no archive yet",
        "local": "Local JVM",
        "local_fresh_worker": "Local JVM, fresh worker process",
        "local_archive": "Local JVM, hand-made archive",
    },
    ("start_ms", "The same for six tasks at once"): {
        "burst": "jvmpods, a pool of two",
        "burst_local": "Local JVM",
    },
    ("task_ms", "A whole empty task"): {
        "warm": "jvmpods, warm",
        "cold": "jvmpods, cold",
        "local_no_sleep": "Local JVM, without Airflow's sleep",
        "local": "Local JVM",
        "pod_operator": "KubernetesPodOperator",
    },
    ("job_ms", "A whole task of a plain JAR: a SQL script on H2"): {
        "warm": "jvmpods, warm",
        "cold": "jvmpods, cold",
        "bash": "BashOperator",
        "pod_operator": "KubernetesPodOperator",
    },
}
_JVMS = {"apache": "Apache's SDK", "offline": "offline SDK", None: "probe JVM"}


def svg(result: Result) -> str:
    parts, y = [], 0
    for (key, title), labels in _PANELS.items():
        bars = {label: result[key][name] for name, label in labels.items() if name in result.get(key, {})}
        if bars:
            y += 30
            parts.append(f'<text x="12" y="{y}" font-weight="bold">{title}</text>')
        for label, millis in bars.items():
            y, width = y + 22, round(370 * millis / max(bars.values()))
            colour = _OURS if label.startswith("jvmpods") else _OTHERS
            parts += [
                f'<text x="270" y="{y}" text-anchor="end">{label}</text>',
                f'<rect x="280" y="{y - 13}" width="{width}" height="16" fill="{colour}"/>',
                f'<text x="{286 + width}" y="{y}">{millis / 1000:.2f} s</text>',
            ]
    caption = f"Medians on {result['cores']} cores, {_JVMS[result['sdk']]}. Each group has its own scale."
    parts.append(f'<text x="12" y="{y + 28}" fill="#57606a" font-size="11">{caption}</text>')
    size = f'width="720" height="{y + 40}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
