"""Rerun the papers' experiments, and rewrite the plots and tables of docs/papers.md.

python tools/papers_report.py        exits with 1 if a target is missed
"""

import argparse
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "rig"))
import papers_experiments as lab

TABLE_1 = {  # δf: the paper's SOBI and TFS
    0.0: (-8.86, -12.22),
    0.002: (-10.01, -12.21),
    0.01: (-10.18, -12.34),
    0.05: (-11.09, -12.53),
    0.2: (-12.92, -12.54),
}


def table(*rows):
    header, *body = ("| " + " | ".join(map(str, row)) + " |" for row in rows)
    return "\n".join([header, "|" + "---|" * len(rows[0]), *body])


def panels(count):
    size = min(11, 4.5 * count), 3.1
    return plt.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[1][0]


def draw_system(axes, steps, systems, title, unit):
    axes.plot(steps, systems.reshape(len(systems), -1), linewidth=1)
    axes.set(title=title, xlabel=unit, ylabel="the nine entries of B A", ylim=(-1.5, 1.5))


def draw_sir(axes, steps, runs, label):
    low, middle, high = np.percentile(
        [[lab.sir(system) for system in run] for run in runs], [25, 50, 75], axis=0
    )
    (line,) = axes.plot(steps, middle, label=label)
    axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.axhline(20, color="grey", linewidth=0.8, linestyle=":")
    axes.set(title=f"Median and quartiles of {len(runs)} runs", ylabel="SIR (dB)")
    axes.legend(loc="lower right")


def stochastic(_runs):
    rows, met = [("Samples to reach 20 dB SIR", "`gradient`", "`newton`", "Ratio")], True
    for name, experiment in (
        ("The equations alone", lab.bare_rules),
        ("The separators", lab.stochastic_rules),
    ):
        runs = [experiment(seed) for seed in range(30)]
        slow, fast = (np.median([lab.steps_to_reach(run[rule]) for run in runs]) for rule in runs[0])
        rows.append(
            (
                name,
                f"{slow * lab.STOCHASTIC_HOP:.0f}",
                f"{fast * lab.STOCHASTIC_HOP:.0f}",
                f"{slow / fast:.1f}",
            )
        )
        met &= slow >= 2.5 * fast
    *each, both = panels(3)
    samples = lab.STOCHASTIC_HOP * np.arange(1, 61)
    for axes, rule in zip(each, runs[0], strict=True):
        draw_system(axes, samples, runs[0][rule][:60], rule, "samples")
        draw_sir(both, samples, [run[rule][:60] for run in runs], rule)
    both.set_xlabel("samples")
    return table(*rows), met


def blocks(_runs):
    runs = list(lab.block_rule(30))
    first, lasting = (
        np.median([count(run) for run in runs]) for count in (lab.steps_to_reach, lab.steps_to_hold)
    )
    one, many = panels(2)
    numbers = np.arange(1, len(runs[0]) + 1)
    draw_system(one, numbers, runs[0], "block-jd", "blocks")
    draw_sir(many, numbers, runs, "block-jd")
    many.set_xlabel("blocks")
    return table(
        ("Blocks, median of 30 runs", "Paper", "rtbss"),
        ("To reach 20 dB SIR", "", f"{first:g}"),
        ("To converge (here: to stay above 20 dB for the next 12)", "about 11", f"{lasting:g}"),
    ), lasting <= 11


def super_efficiency(_runs):
    lengths = (2000, 8000, 32_000, 128_000)
    (axes,) = panels(1)
    rows = [("Samples", *lengths)]
    for silent, label in ((False, "Always sounding"), (True, "Silent for a fifth of the time")):
        errors = [
            np.median([lab.row_error(seed, frames, silent) for seed in range(30)]) for frames in lengths
        ]
        axes.loglog(lengths, errors, "o-", label=label)
        rows.append((label, *(f"{error:.0e}" for error in errors)))
    axes.set(xlabel="samples", ylabel="relative error in the source's row")
    axes.legend()
    return table(*rows), max(errors) < 1e-12


def rejection(runs):
    columns = {
        "SOBI": ("sobi", {}),
        "Eight strongest": ("tfd", lab.AS_PRINTED),
        "Auto-terms, Choi-Williams": ("tfd", {"kernel": "choi-williams"}),
        "Auto-terms, spectrogram (default)": ("tfd", {}),
    }
    mixtures = (lab.switching_mixtures(shift, runs) for shift in TABLE_1)
    ours = np.array(
        [[lab.mean_rejection(x, method, **options) for method, options in columns.values()] for x in mixtures]
    )
    (axes,) = panels(1)
    for column, name in enumerate(columns):
        (line,) = axes.plot(list(map(str, TABLE_1)), ours[:, column], "o-", label=name)
        if column < 2:
            axes.plot(
                [row[column] for row in TABLE_1.values()], "x:", color=line.get_color(), label="in the paper"
            )
    axes.set(xlabel="δf", ylabel="rejection index (dB)")
    axes.legend(fontsize=7, loc="center left")
    rows = [
        (shift, *(f"{value:.2f}" for value in (sobi, row[0], tfs, *row[1:])))
        for (shift, (sobi, tfs)), row in zip(TABLE_1.items(), ours, strict=True)
    ]
    header = ("δf", "SOBI, paper", "SOBI", "Eight strongest, paper", *list(columns)[1:])
    met = abs(ours[0, 1] - TABLE_1[0][1]) <= 1.5 and ours[0, 0] > -10 and ours[:, 3].max() <= -24
    return table(header, *rows), met


def prediction(runs):
    noises, lengths = (-30, -20, -10, -5, 0, 5, 10), (130, 260, 520, 1040, 2080, 4160)
    by_noise = np.array([lab.sinusoids(1040, noise, runs) for noise in noises])
    by_length = np.array([lab.sinusoids(frames, -10, runs) for frames in lengths])
    sweeps = (("σ² (dB), with T = 1040", noises, by_noise), ("T, with σ² = -10 dB", lengths, by_length))
    tables = []
    for axes, (name, values, results) in zip(panels(2), sweeps, strict=True):
        axes.plot(values, results[:, 0], label="predicted")
        axes.plot(values, results[:, 1], "o", label="simulated")
        axes.set(xlabel=name, ylabel="rejection index (dB)")
        axes.legend()
        predicted, simulated = ([f"{value:.1f}" for value in column] for column in results.T)
        tables.append(table((name, *values), ("Predicted", *predicted), ("Simulated", *simulated)))
    return "\n\n".join(tables), np.ptp(np.vstack([by_noise[:4], by_length]), axis=1).max() <= 1


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--page", type=Path, default=Path(__file__).parent.parent / "docs" / "papers.md")
    parser.add_argument("--runs", type=int, default=500, help="Monte-Carlo runs for Belouchrani and Amin")
    args = parser.parse_args()
    plt.switch_backend("agg")
    plt.rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False})
    page, missed = args.page.read_text(encoding="utf-8"), False
    (args.page.parent / "papers").mkdir(exist_ok=True)
    for section in (stochastic, blocks, super_efficiency, rejection, prediction):
        name = section.__name__.replace("_", "-")
        text, met = section(args.runs)
        plt.savefig(args.page.parent / "papers" / f"{name}.png", dpi=100)
        print(f"{name}: target {'met' if met else 'MISSED'}\n{text}\n", flush=True)
        missed |= not met
        body = f"<!-- {name} -->\n![Plot](papers/{name}.png)\n\n{text}\n<!-- end -->"
        page = re.sub(f"<!-- {name} -->.*?<!-- end -->", body, page, flags=re.DOTALL)
    args.page.write_text(page, encoding="utf-8")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
