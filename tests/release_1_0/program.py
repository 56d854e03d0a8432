"""A program written for release 1.0. It prints what it can call, and every answer that it gets."""

import asyncio
import contextlib
import inspect
import io
import json
from pathlib import Path

import click
import msgspec

import ruflo_flywheel as rf
from ruflo_flywheel.cli.main import cli, run
from ruflo_flywheel.legacy import run_flywheel_tick
from ruflo_flywheel.mcp.server import build_server

ORDER = {"reason": "test", "actor": "program", "confirmation": True}
WHY = "--reason test --actor program --confirm"


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return {
        p.name: {"place": place if p.kind is p.POSITIONAL_OR_KEYWORD else None}
        | ({} if p.default is p.empty else {"optional": True})
        for place, p in enumerate(found)
    }


def options(command):
    if isinstance(command, click.Group):
        return {n: options(command.get_command(None, n)) for n in command.list_commands(None)}
    return {flag: param.multiple for param in command.params for flag in param.opts}


def surface(flywheel):
    callables = {name: getattr(rf, name) for name in rf.__all__}
    callables |= {n: m for n, m in inspect.getmembers(flywheel, inspect.ismethod) if n[0] != "_"}
    tools = asyncio.run(build_server(flywheel).list_tools())
    return {
        "python": {
            name: {} if inspect.isclass(it) and issubclass(it, Exception) else parameters(it)
            for name, it in callables.items()
        },
        "commands": options(cli),
        "tools": {tool.name: dict.fromkeys(tool.input_schema["properties"]) for tool in tools},
    }


def evaluation(k, wins=30, losses=0, **more):
    scores = [(f"t{n}", 0.5, 0.75 if n < wins else 0.49) for n in range(wins + losses)]
    given = {"scores": scores, "private_key": "signer.pem"} | more
    return rf.EvaluationInput(candidate={"k": k, "rate": 0.25}, **given)


def through_python(flywheel):
    evaluate, promote = flywheel.evaluate_flywheel_candidate, flywheel.promote_flywheel_candidate
    tasks = {"tasks": [{"id": n} for n in range(20)], "scorer": lambda p, t: p["k"], "scores": None}
    first, rival = evaluate(evaluation(2, **tasks)), evaluate(evaluation(3))
    yield first, rival, flywheel.status(), run_flywheel_tick(flywheel, evaluation(3)).applied
    yield promote(first.receipt_id), promote(first.receipt_id[:19], dry_run=True)
    yield [promote(it.receipt_id, True, actor="program") for it in (first, first, rival)]
    for odd in ({"wins": 13, "losses": 3}, {"gates": {"safe": False}}, {"private_key": None}):
        yield promote(evaluate(evaluation(4, **odd)).receipt_id, True, actor="program")
    yield flywheel.register_receipt(msgspec.json.encode(rival.receipt))
    yield flywheel.revoke(rival.receipt_id, **ORDER), flywheel.revoke(first.receipt_id, **ORDER)
    yield [flywheel.rollback(epoch, **ORDER) for epoch in (0, 0, 9)]
    yield flywheel.reconfigure(gate_version="ours", **ORDER), flywheel.reset_evidence(**ORDER)
    yield flywheel.distrust_key("signer.pem.pub", **ORDER)
    yield flywheel.trust_key("signer.pem.pub", **ORDER), flywheel.rotate_ledger_key(**ORDER)
    yield flywheel.materialize_serving_epoch(), flywheel.recover_promotion_state()
    yield flywheel.status(), flywheel.history(), flywheel.receipts(1), flywheel.keys()
    yield flywheel.head(), flywheel.show(1), flywheel.diff(0, 1), flywheel.replay(epoch=1)
    yield [line.kind for line in flywheel.journal()], flywheel.audit()
    yield rf.read_served_policy("."), rf.wait_for_epoch(".", 1, 0), rf.wait_for_epoch(".", 2, 0)
    yield flywheel.backup("backup"), flywheel.repair(backup="backup", confirmation=True)
    yield flywheel.export_ruflo("export"), rf.Flywheel.import_ruflo("export").status().state


def command(line):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exit_code = run([*line.split(), "--json", "--project-root", "second"])
    return {"exit": exit_code, "printed": json.loads(printed.getvalue())}


def through_commands():
    Path("a.json").write_text('{"k": 1, "rate": 0.25}')
    Path("b.json").write_text('{"k": 2, "rate": 0.5}')
    rows = "".join(f"t{n};0,5;75%\n" for n in range(20))
    Path("s.csv").write_text(f"A title\nID;Baseline;Candidate\n{rows}")
    yield rf.read_scores("s.csv"), command("status")
    yield command("init --policy a.json --trust signer.pem.pub"), command("init")
    made = command("evaluate --candidate b.json --scores s.csv --private-key signer.pem")
    promote = f"promote {made['printed']['receiptId']} --actor program"
    yield made, command(promote), command(f"{promote} --confirm")
    yield command("evaluate --candidate none.json --scores s.csv"), command("register a.json")
    for line in ("status", "history", "receipts", "show 1", "diff 0 1", "replay", "keys list"):
        yield command(line)
    yield command(f"rollback --to-epoch 0 {WHY}"), command("audit --workers 1"), command("head")


rf.make_key_pair("signer.pem")
store = rf.Flywheel.create(".", policy={"k": 1, "rate": 0.25}, trust=["signer.pem.pub"])
answers = [*through_python(store), *through_commands()]
print(json.dumps(msgspec.to_builtins({"surface": surface(store), "answers": answers})))
