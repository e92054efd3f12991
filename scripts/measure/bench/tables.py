"""The runs as Markdown. A cell is the median of its runs, with the lowest and the highest after it."""

from statistics import median

from commands import SCENARIOS

# Contender and privilege. LeRobot's runs are pooled, since it has none in either.
ROWS = {
    "so101d": ("so101d", (True,)),
    "Bare loop": ("bare", (True,)),
    "so101d, unprivileged": ("so101d", (False,)),
    "Bare loop, unprivileged": ("bare", (False,)),
    "LeRobot": ("lerobot", (True, False)),
}
# What is compared within each run: title, scenario, figure, against whom, and the most that it may be.
TARGETS = [
    ("Rate under the hogs, less the bare loop's (Hz)", "hogs", "rate", "-bare", "0.00"),
    ("Median period error under the hogs, over LeRobot's", "hogs", "median_error", "/lerobot", "0.1"),
    ("The same at p99", "hogs", "p99_error", "/lerobot", "0.33"),
    ("Median period error under the hogs, over the bare loop's", "hogs", "median_error", "/bare", "1.2"),
    ("The same at p99", "hogs", "p99_error", "/bare", "1.3"),
    ("Late ticks with lost replies, less the bare loop's", "lost", "late", "-bare", "0"),
    ("Read request to goal write, over LeRobot's", "idle", "read_to_write", "/lerobot", "0.6"),
    ("Read request to goal write, beyond wire time (ms)", "idle", "beyond_wire", "", "0.5"),
    ("The same, with `nearest`", "nearest", "beyond_wire", "", "2"),
    ("Command to first goal write, over LeRobot's", "idle", "start", "/lerobot", "0.25"),
    ("Memory, over LeRobot's", "idle", "memory", "/lerobot", "0.125"),
    ("CPU, over LeRobot's", "idle", "cpu", "/lerobot", "0.33"),
]


def targets(runs):
    rows = [
        [title, target, *(cell(_compared(runs, *how, realtime), 3) for realtime in (True, False))]
        for title, *how, target in TARGETS
    ]
    return table(["so101d", "Target", "With privilege", "Without"], [row for row in rows if any(row[2:])])


def timing(runs):
    columns = {
        "Rate (Hz)": ("rate", 2),
        "Period error, median (ms)": ("median_error", 2),
        "p99 (ms)": ("p99_error", 1),
        "Late ticks": ("late", 0),
        "Longest gap (ms)": ("longest_gap", 0),
    }
    return _by_contender(runs, SCENARIOS, columns)


def costs(runs):
    columns = {
        "Read to write (ms)": ("read_to_write", 2),
        "Beyond wire time": ("beyond_wire", 2),
        "First goal (s)": ("start", 2),
        "Memory (MB)": ("memory", 0),
        "CPU (%)": ("cpu", 1),
    }
    return _by_contender(runs, ("idle", "terminal", "nearest", "record"), columns)


def plot(runs, path):
    from matplotlib.figure import Figure

    names = [name for name in ("idle", "hogs", "lost") if any(run["scenario"] == name for run in runs)]
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    styles = zip(ROWS.items(), ("C0", "C7", "C0", "C7", "C3"), ("-", "-", ":", ":", "-"), strict=True)
    panels = figure.subplots(1, max(len(names), 1), sharex=True, sharey=True, squeeze=False)[0]
    for (label, who), colour, dashes in styles:
        for name, axes in zip(names, panels, strict=False):
            if errors := [error for each in _of(runs, name, *who) for error in each.get("errors", ())]:
                axes.ecdf(errors, complementary=True, label=label, color=colour, linestyle=dashes)
            axes.set(title=SCENARIOS[name].title, xlabel="period error (ms)", xscale="log", yscale="log")
    panels[0].set(ylabel="share of ticks that are worse", xlim=(0.01, 100), ylim=(1e-3, 1.1))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=100)


def _compared(runs, scenario, key, against, realtime):
    for run in runs:
        ours, theirs = (run["figures"].get(name, {}).get(key) for name in ("so101d", against[1:]))
        if (run["scenario"], run["realtime"]) != (scenario, realtime) or ours is None:
            continue
        if not against:
            yield ours
        elif theirs is not None:
            yield ours / theirs if against[0] == "/" else ours - theirs


def _of(runs, scenario, contender, privileges):
    chosen = (run for run in runs if run["scenario"] == scenario and run["realtime"] in privileges)
    return [run["figures"][contender] for run in chosen if contender in run["figures"]]


def _by_contender(runs, scenarios, columns):
    rows = []
    for name in scenarios:
        title = SCENARIOS[name].title
        for label, who in ROWS.items():
            if found := _of(runs, name, *who):
                quit_in = sum(each["quit"] for each in found)
                label += f" (quit in {quit_in} of {len(found)} runs)" if quit_in else ""
                cells = [cell([each.get(key) for each in found], digits) for key, digits in columns.values()]
                rows.append([title, label, *cells])
                title = ""
    return table(["Scenario", "Contender", *columns], rows)


def cell(values, digits):
    if not (values := [value for value in values if value is not None]):
        return ""
    middle, low, high = (f"{round(pick(values), digits) + 0:.{digits}f}" for pick in (median, min, max))
    return middle if low == high else f"{middle} ({low} to {high})"


def table(titles, rows):
    return "\n".join("| " + " | ".join(row) + " |" for row in [titles, ["---"] * len(titles), *rows])
