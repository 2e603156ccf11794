"""The results as a table, and as a chart of loop time against fleet size."""

import math
from collections.abc import Callable

from benchmarks.measures import Figures

Row = tuple[str, str, Callable[[Figures], float]]


def _beside_baseline(title: str, form: str, key: str) -> tuple[Row, Row]:
    return (title, form, lambda f: f[key]), ("  baseline", form, lambda f: f[f"baseline_{key}"])


_ROWS: tuple[Row, ...] = (
    ("Autoscaler's loop, in-tree unthrottled", "{:.2f} s", lambda f: f["real_in_tree_s"]),
    ("Autoscaler's loop, floor", "{:.2f} s", lambda f: f["real_floor_s"]),
    ("Autoscaler's loop, capi-provider", "{:.2f} s", lambda f: f["real_loop_s"]),
    ("  against the floor", "{:.2f}x", lambda f: f["real_loop_s"] / f["real_floor_s"]),
    ("  against in-tree", "{:.2f}x", lambda f: f["real_loop_s"] / f["real_in_tree_s"]),
    ("  loops timed", "{:.0f}", lambda f: min(f["real_loop_count"], f["real_in_tree_count"])),
    ("  calls", "{:,.0f}", lambda f: f["real_loop_calls"]),
    ("  share of GetOptions", "{:.0%}", lambda f: f["real_loop_options_share"]),
    ("  the server's CPU", "{:.2f} s", lambda f: f["real_loop_server_cpu_s"]),
    ("  the autoscaler's CPU", "{:.2f} s", lambda f: f["real_loop_autoscaler_cpu_s"]),
    ("Autoscaler's loop, baseline", "{:.2f} s", lambda f: f["real_baseline_s"]),
    ("  against in-tree", "{:.2f}x", lambda f: f["real_baseline_s"] / f["real_in_tree_s"]),
    ("  the server's CPU", "{:.2f} s", lambda f: f["real_baseline_server_cpu_s"]),
    *_beside_baseline("Memory, no AWS credentials", "{:.1f} MiB", "plain_mib"),
    *_beside_baseline("The same with mutual TLS", "{:.1f} MiB", "tls_mib"),
    *_beside_baseline("The same once boto3 has searched", "{:.1f} MiB", "searched_mib"),
    *_beside_baseline("The same with the AWS client", "{:.1f} MiB", "aws_mib"),
    ("Other clusters' Machines", "{:,.0f}", lambda f: f["neighbours"]),
    ("  memory that they add", "{:.1f} MiB", lambda f: f["crowded_mib"] - f["plain_mib"]),
    ("  baseline", "{:.1f} MiB", lambda f: f["baseline_crowded_mib"] - f["baseline_plain_mib"]),
    *_beside_baseline("Start to ready, no wait for EC2", "{:.2f} s", "ready_s"),
    *_beside_baseline("capi-provider --help", "{:.3f} s", "help_s"),
    *_beside_baseline("check -f examples/aws.yaml", "{:.3f} s", "check_s"),
    ("Replayed loop", "{:.2f} s", lambda f: f["loop_s"]),
    ("  against the floor", "{:.2f}x", lambda f: f["loop_s"] / f["floor_s"]),
    ("  the baseline against the floor", "{:.2f}x", lambda f: f["baseline_loop_s"] / f["baseline_floor_s"]),
    ("  API requests", "{:.0f}", lambda f: f["api_requests"]),
    ("Replayed loop while Nodes report", "{:.2f} s", lambda f: f["busy_loop_s"]),
    ("  reports a second", "{:.0f}", lambda f: f["reports_per_s"]),
    ("  against the idle loop", "{:.2f}x", lambda f: f["busy_loop_s"] / f["loop_s"]),
    ("  the floor against its idle loop", "{:.2f}x", lambda f: f["busy_floor_s"] / f["floor_s"]),
    ("Full rebuild", "{:.0f} ms", lambda f: f["full_rebuild_s"] * 1000),
    ("  share after one group changed", "{:.1%}", lambda f: f["one_change_s"] / f["full_rebuild_s"]),
    ("Start to ready, with EC2", "{:.1f} s", lambda f: f["start_s"]),
    ("  less imports, against the download", "{:.2f}x", lambda f: (f["start_s"] - f["imports_s"]) / f["download_s"]),
    ("One delete", "{:.0f} ms", lambda f: f["one_delete_s"] * 1000),
    ("  ten at once against one", "{:.2f}x", lambda f: f["ten_deletes_s"] / f["one_delete_s"]),
    ("Memory after the loops, with AWS", "{:.0f} MiB", lambda f: f["resident_mib"]),
    ("  a tenth into the soak", "{:.0f} MiB", lambda f: f["soak_early_mib"]),
    ("  halfway", "{:.0f} MiB", lambda f: f["soak_halfway_mib"]),
    ("  at its end", "{:.0f} MiB", lambda f: f["soak_end_mib"]),
)
_LINES = (
    ("real_in_tree_s", "in-tree, unthrottled", "#b4541f", "0"),
    ("real_loop_s", "capi-provider", "#1f6fb4", "0"),
    ("real_floor_s", "do-nothing server", "#666666", "5 4"),
)


def table(results: list[Figures]) -> str:
    def cell(figures: Figures, form: str, value: Callable[[Figures], float]) -> str:
        try:
            return form.format(value(figures))
        except KeyError:
            return "-"

    rows = [["Groups, nodes", *(f"{each['groups']:.0f}, {each['nodes']:,.0f}" for each in results)]]
    rows += ([title, *(cell(each, form, value) for each in results)] for title, form, value in _ROWS)
    return "\n".join(
        f"{title:<40}" + "".join(f"{c:>12}" for c in cells) for title, *cells in rows if set(cells) != {"-"}
    )


def chart(results: list[Figures]) -> str:
    """An SVG of the real autoscaler's loop."""
    left, top, width, height = 60, 40, 440, 260
    most_nodes = results[-1]["nodes"]
    longest = max(each[key] for each in results for key, *_ in _LINES)
    step = next(size for size in (0.2, 0.5, 1, 2, 5, 10, 20, 50, math.inf) if longest / size <= 6)
    ticks = math.ceil(longest / step)

    def x(nodes: float) -> int:
        return round(left + width * nodes / most_nodes)

    def y(seconds: float) -> int:
        return round(top + height * (1 - seconds / (ticks * step)))

    parts = [f'<text x="{left}" y="22" font-weight="bold">Idle loop of cluster-autoscaler</text>']
    for seconds in (tick * step for tick in range(ticks + 1)):
        parts.append(f'<path d="M{left} {y(seconds)}h{width}" stroke="#dddddd"/>')
        parts.append(f'<text x="{left - 8}" y="{y(seconds) + 4}" text-anchor="end">{seconds:g} s</text>')
    for nodes in (most_nodes * tick / 5 for tick in range(6)):
        parts.append(f'<text x="{x(nodes)}" y="{top + height + 20}" text-anchor="middle">{nodes:,.0f}</text>')
    parts.append(
        f'<text x="{left + width // 2}" y="{top + height + 42}" text-anchor="middle">nodes, ten to a group</text>'
    )
    label_at = 0
    for key, name, colour, dashes in sorted(_LINES, key=lambda line: -results[-1][line[0]]):
        points = [(x(each["nodes"]), y(each[key])) for each in results]
        path = " ".join(f"{across},{down}" for across, down in points)
        parts.append(
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"/>'
        )
        parts += (f'<circle cx="{across}" cy="{down}" r="3" fill="{colour}"/>' for across, down in points)
        label_at = max(points[-1][1] + 4, label_at + 16)
        parts.append(f'<text x="{left + width + 10}" y="{label_at}" fill="{colour}">{name}</text>')
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 660 355" font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="660" height="355" fill="white"/>', *parts, "</svg>\n"])
