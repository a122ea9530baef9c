"""Times whole networks beside onnxruntime and OpenVINO, by turns, and prints a table."""

import argparse
import json
import os
import signal
import statistics
import subprocess
from contextlib import ExitStack
from pathlib import Path

from ..report import table
from .cases import MAIN, NETWORKS

ROOT = Path(__file__).parents[2]
PEERS, HOSTS = ["onnxruntime", "OpenVINO"], ["relax", "relay"]
MEAN_GOAL, LEAST_GOAL, TOLERANCE = 2, 1.2, 1e-4


def python(environment, module, *words):
    return [
        ROOT / ".venv" / environment / "bin" / "python",
        "-m",
        f"{__package__}.{module}",
        *map(str, words),
    ]


def exported(network, batch, is_dynamic):
    flags = ["dynamic"] * is_dynamic
    folder = ROOT / "build" / "networks" / "-".join([network, str(batch), *flags])
    if not (folder / "x.npy").exists():
        subprocess.run(
            python("peers", "zoo", network, batch, folder, *flags), check=True, capture_output=True
        )
    return folder


def compiled(host, folder, options):
    """The library, and the seconds that it took to compile."""
    flags = ["avx2"] * options.avx2
    library = folder / "-".join([host, *flags, "library.so"])
    if not (options.reuse and library.exists()):
        command = python(host, "worker", "compile", folder, library, os.cpu_count(), *flags)
        library.with_suffix(".txt").write_bytes(subprocess.check_output(command))
    return library, float(library.with_suffix(".txt").read_text())


def measure(network, options):
    """For each contender: its error, megabytes, seconds to compile, and time in each round."""
    folder = exported(network, options.batch, False)
    entrants = dict.fromkeys(PEERS[options.avx2 :], ("peers", folder, None, None))
    for host in options.hosts:
        entrants[host] = host, folder, *compiled(host, folder, options)
        if options.dynamic:
            dynamic = exported(network, options.batch, True)
            entrants[f"{host}, dynamic"] = host, dynamic, *compiled(host, dynamic, options)
    limits = {"ONEDNN_MAX_CPU_ISA": "AVX2"} if options.avx2 else {}
    results, workers = {}, {}
    with ExitStack() as stack:
        for name, (environment, own, library, seconds) in entrants.items():
            command = python(environment, "worker", name, own, library, options.threads)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            workers[name] = worker = stack.enter_context(
                subprocess.Popen(command, env=os.environ | limits, **pipes)
            )
            error, megabytes = json.loads(worker.stdout.readline())
            results[name] = {
                "error": error,
                "megabytes": megabytes,
                "compile": seconds,
                "times": [],
            }
            worker.send_signal(signal.SIGSTOP)  # or its idle threads would spin beside the others
            stack.callback(worker.send_signal, signal.SIGCONT)
        for name, worker in [*workers.items()] * options.rounds:
            worker.send_signal(signal.SIGCONT)
            worker.stdin.write(b"\n")
            results[name]["times"].append(float(worker.stdout.readline()))
            worker.send_signal(signal.SIGSTOP)
    return results


def speed_up(results, name):
    """Over the faster peer, round by round."""
    own = results[name]["times"]
    theirs = (results[peer]["times"] for peer in PEERS if peer in results)
    return min(
        statistics.median(a / b for a, b in zip(times, own, strict=True)) for times in theirs
    )


def row(network, results):
    ours = [name for name in results if name not in PEERS]
    if wrong := [name for name in ours if not results[name]["error"] < TOLERANCE]:
        raise SystemExit(f"{network} is wrong on {wrong}: {results}")

    def each(names, key, form):
        return " / ".join(format(results[name][key], form) for name in names)

    return [
        f"{network} {NETWORKS[network]}",
        *(f"{statistics.median(own['times']) * 1e3:.1f}" for own in results.values()),
        " / ".join(f"**{speed_up(results, name):.2f}x**" for name in ours),
        each(ours, "compile", ".0f"),
        each([*list(results)[:1], *ours], "megabytes", ".0f"),
        f"{max(results[name]['error'] for name in ours):.0e}",
    ]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.networks", description=__doc__)
    add = parser.add_argument
    add("--networks", nargs="+", choices=NETWORKS, default=list(MAIN))
    add("--hosts", nargs="+", choices=HOSTS, default=HOSTS)
    add("--threads", type=int, default=2)
    add("--batch", type=int, default=1)
    add("--rounds", type=int, default=7)
    add("--dynamic", action="store_true", help="also with a dynamic batch, height and width")
    add("--avx2", action="store_true", help="without AVX-512. Only OpenVINO can be held to that")
    add("--reuse", action="store_true", help="the libraries of the last run")
    options = parser.parse_args()
    os.environ["TOPHUB_LOCATION"] = "NONE"

    runs = {}
    for network in options.networks:
        runs[network] = results = measure(network, options)
        header = [
            "network",
            *(f"{name}, ms" for name in results),
            "speed-up",
            "compile, s",
            "memory, MB",
            "error",
        ]
        lines = table(header, [row(network, results)]).splitlines()
        print("\n".join(lines[2:] if len(runs) > 1 else lines), flush=True)
    for name in (name for name in results if name not in PEERS):
        ratios = [speed_up(results, name) for results in runs.values()]
        mean = statistics.geometric_mean(ratios)
        print(f"\n{name}: geometric mean {mean:.2f}x (goal {MEAN_GOAL}x),", end=" ")
        print(f"least {min(ratios):.2f}x (goal {LEAST_GOAL}x)")
    if options == parser.parse_args([]):
        (ROOT / "build" / "bench").mkdir(exist_ok=True)
        (ROOT / "build" / "bench" / "networks.json").write_text(json.dumps(runs))


if __name__ == "__main__":
    main()
