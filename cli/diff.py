"""`netloupe diff`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.json_output import print_json, top1_agreement
from netloupe.cli.models import open_model, saved_run
from netloupe.cli.options import (
    PATH,
    Choices,
    chosen_precision,
    ignore_settings_option,
    input_options,
    json_option,
    precision_option,
    tolerance_option,
    weights_options,
)
from netloupe.cli.terminal import ensure_kernels, note, say, table, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Comparison
    from netloupe.engine.comparing.account import OwnErrors
    from netloupe.engine.comparing.measures import Difference
    from netloupe.engine.comparing.pairs import Pair, Pairing

MOST_ROWS = 20


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH, required=False)
@weights_options
@click.option("--weights-b", type=PATH, help="The same as --weights, for B.")
@click.option("--key-b", metavar="KEY", help="The same as --key, for B.")
@input_options
@ignore_settings_option
@precision_option
@click.option("--run", "run_name", metavar="NAME", help="Take this saved run of B, or else of A, as the reference.")
@tolerance_option
@click.option(
    "--against", type=click.Choice(["onnxruntime"]), help="Compare with the installed ONNX Runtime, in place of B."
)
@click.option("--outputs-only", is_flag=True, help="Judge the outputs alone.")
@click.option("--atol", type=float, help="Judge the outputs as numpy.allclose does, with this absolute tolerance.")
@click.option("--rtol", type=float, help="The same, with this relative tolerance.")
@click.option("--cosine", type=float, help="Judge the outputs by their cosine, which must reach this.")
@click.option(
    "--own-errors", is_flag=True, help="List the error that each node adds by itself, when it is fed B's values."
)
@click.option("--report", type=PATH, metavar="OUT.html", help="Write all of it as one page of HTML, or as .md.")
@click.option("--all", "list_all", is_flag=True, help="List the pairs that agree too, and all that have no partner.")
@json_option
def diff(
    a: Path,
    b: Path | None,
    weights: Path | None,
    key: str | None,
    partial: bool,
    weights_b: Path | None,
    key_b: str | None,
    inputs: tuple[str, ...],
    choices: Choices,
    ignore_settings: bool,
    precisions: tuple[str, ...],
    run_name: str | None,
    against: str | None,
    own_errors: bool,
    report: Path | None,
    list_all: bool,
    as_json: bool,
    **judging: Any,
) -> None:
    """Compare A with the reference B: their outputs, inner values, tensors and nodes.

    B is a model or checkpoint of any format, or an .npz of values dumped elsewhere. With --precision, A is run in that
    precision, and without B against itself in float32. --input may name a folder of samples. The exit status is 0 if
    they agree, and 1 if they differ or the comparison is incomplete.

    \b
    Examples:
      netloupe diff epoch9.safetensors epoch10.safetensors
      netloupe diff source.onnx model.mnn --seed 0
      netloupe diff unet.onnx --precision float16 --input scan.nii.gz --cosine 0.999
      netloupe diff unet.onnx --against onnxruntime --input scans/scan --report unet.html
      netloupe diff unet.onnx phone.npz --input scan.nii.gz --json
    """
    from netloupe.cli.feeds import chosen_feeds, fed_arrays, naming_flags
    from netloupe.engine import Criteria, Session, Side, compare
    from netloupe.engine.comparing.sides import dumped_inputs, is_dump
    from netloupe.engine.comparing.structure import are_same_network
    from netloupe.engine.running.program import graph_of
    from netloupe.io.comparing.references import Reference, compare_with
    from netloupe.io.comparing.reports import check_report_file, write_report
    from netloupe.io.inputs.many import many_samples
    from netloupe.io.saving.overwriting import files_read

    if not (b or precisions or run_name or against):
        raise click.UsageError("Give a second file, or --against, --precision or --run.")
    if against and (b or run_name):
        raise click.UsageError("With --against the runtime is B. Leave the second file and --run out.")
    if (weights_b or key_b) and not b:
        raise click.UsageError("--weights-b and --key-b are for a second file. Give one; it may be A again.")
    criteria = Criteria(**judging)
    if own_errors and criteria.outputs_only:
        raise click.UsageError("Own errors need the inner values. Leave out what judges the outputs alone.")
    ours = open_model(a, weights, key, partial, ignore_settings)
    theirs = open_model(b, weights_b, key_b, partial) if b else ours
    read, stored = [*files_read(ours), *files_read(theirs)], {}
    if report:
        check_report_file(report, read)
    if against:
        reference = Reference.of_onnxruntime()
    elif run_name:
        reference = Reference.of_saved_run(saved := saved_run(theirs, run_name))
        stored = dict(Side.of_saved_run(saved).stored)
    elif b:
        reference = Reference.of_model(b.name, lambda: theirs)
        stored = dict(theirs.tensors) if ours.graph and not theirs.graph and is_dump(theirs, ours) else {}
    else:
        reference = Reference.of_precision("float32")
    arrays = {} if inputs or choices or not stored else dumped_inputs(graph_of(ours), stored)
    if stored and not (arrays or inputs or choices):
        raise click.UsageError("B holds values, but not the inputs that gave them. Add those with --input.")
    is_asked = inputs or choices or precisions or stored or against or own_errors or criteria.outputs_only
    # Equal tensors say nothing of two graphs that differ.
    can_run = ours.graph and theirs.graph and not (ours.missing_weights or theirs.missing_weights)
    if not (is_asked or (can_run and not are_same_network(graph_of(ours), graph_of(theirs)))):
        sides = Side.of_model(ours), reference.side(None)
        found, fed = with_progress(lambda control: compare(*sides, criteria=criteria, control=control)), ""
    else:
        samples, fed = None, f"those in {reference.title}"
        if not arrays:
            feeds = chosen_feeds(ours, inputs, choices)
            samples, fed = many_samples(ours, feeds), feeds.summary(graph_of(ours))
            with naming_flags(feeds.preparations):
                arrays = samples.inputs(0) if samples else fed_arrays(ours, feeds)[0]
        ensure_kernels()
        run, precision = Session(ours).start(arrays), chosen_precision(precisions) if precisions else None
        found = with_progress(lambda control: compare_with(run, reference, criteria, control, samples, precision))
    own = with_progress(lambda control: found.own_errors(control, first_only=not own_errors))
    if report:
        write_report(found, own, fed, report, read)
    if as_json:
        print_json(_as_json(found, own))
    else:
        _print(found, own, list_all, own_errors)
    if report:
        say(f"Saved {report}", aside=True)
    raise SystemExit(int(found.differs))


def _print(found: "Comparison", own: "OwnErrors", list_all: bool, with_own: bool) -> None:
    from netloupe.engine.comparing.account import account, tables

    for text in found.notes:
        note(text)
    say(f"A: {found.a.title}")
    say(f"B: {found.b.title}")
    for each in tables(found, own, everything=list_all, with_own=with_own):
        say()
        say(each.title)
        rows = each.rows if list_all else each.rows[:MOST_ROWS]
        if rows:
            table(each.headings, rows)
        if len(rows) < len(each.rows):
            say(f"And {len(each.rows) - len(rows):,} more, which --all lists.")
        for text in each.footnotes:
            say(text)
    say()
    say(account(found, own))


def _as_json(found: "Comparison", own: "OwnErrors") -> dict[str, Any]:
    from netloupe.engine.comparing.account import account, verdict_of

    def described(pair: "Pair | None") -> dict[str, Any]:
        if pair is None:
            return {}
        names = {"a": pair.a, "b": pair.b, "node": pair.node, "paired_by": pair.how, "transposed": pair.axes}
        error = {"own_error": _figures(own[pair.a])} if pair.node and pair.a in own else {}
        return names | {"verdict": pair.verdict} | (_figures(pair.difference) if pair.difference else {}) | error

    def pairing(each: "Pairing") -> dict[str, Any]:
        return {"pairs": list(map(described, each.pairs)), "only_in_a": each.only_a, "only_in_b": each.only_b}

    first = found.first_divergence
    return {
        "verdict": found.verdict,
        "differs": found.differs,
        "account": account(found, own),
        "outputs": [
            described(each.pair)
            | {"name": each.name, "verdict": verdict_of(each), "problem": each.problem or None}
            | top1_agreement(each.top1)
            for each in found.outputs
        ],
        "samples": [
            described(each.worst) | {"name": each.name, "verdict": each.verdict} | top1_agreement(each.top1)
            for each in found.samples
        ],
        "changed": found.changed,
        "changed_nodes": {each.node: each.what for each in found.nodes},
        "first_divergence": first and first.node,
        "divergence": first and {"own_error": None} | described(first) | {"suspects": found.suspects(first)},
        "tolerance": found.tolerance,
        "not_compared": found.gaps,
        "notes": found.notes,
        "tensors": pairing(found.tensors),
        "values": pairing(found.values),
    }


def _figures(found: "Difference") -> dict[str, Any]:
    return {
        "largest_error": found.largest,
        "relative_error": found.relative,
        "cosine": found.cosine,
        "snr_db": found.snr,
        "unequal": found.unequal,
        "nan_or_inf": found.faults,
        "element": found.element,
    }
