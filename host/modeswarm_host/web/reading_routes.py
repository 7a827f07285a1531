"""Serves the routes by which readings are seen, and modes are taught on them."""

import time
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from modeswarm_host.core import edits
from modeswarm_host.counting.settings import Knowledge
from modeswarm_host.forms import ExamplesEdit, RulesTrial, merged
from modeswarm_host.readings.finder import ReadingsFinder
from modeswarm_host.readings.trials import TrialView, try_rules
from modeswarm_host.replay.examples import with_examples
from modeswarm_host.replay.questions import QuestionsView, asked_devices, find_questions
from modeswarm_host.views.readings import ReadingsView, readings_view
from modeswarm_host.web.asking import TheDevice, TheGroup, TheHost, TheServices, TheTime, as_invalid, as_json

routes = APIRouter()


def _finder(services: TheServices, group: TheGroup) -> ReadingsFinder:
    return ReadingsFinder(services.host, services.uploads, group)


TheFinder = Annotated[ReadingsFinder, Depends(_finder)]


@routes.get("/api/readings", response_model=ReadingsView)
def readings(
    finder: TheFinder,
    name: TheDevice,
    when: TheTime,
    formula: Annotated[
        list[str] | None, Query(max_length=8, description='A further channel, as "supply - return".')
    ] = None,
    rows: Annotated[int, Query(ge=10, le=100_000, description="More than so many are thinned.")] = 2000,
) -> Response:
    """Give a device's channels over time, with its modes. For a recording without dates, the times are its rows."""
    found = finder.find(name, when.start or 0, when.end or 1e11)
    times = found.readings.times
    start = when.start if when.start is not None else float(times.min()) if len(times) else time.time() - 60
    end = when.end or float(times.max(initial=start + 1))
    with as_invalid():
        return as_json(readings_view(*found, (start, end), formula or [], rows))


@routes.get("/api/questions", response_model=QuestionsView)
def questions(finder: TheFinder, group: TheGroup) -> Response:
    """List the moments whose modes would teach the most. Answer one by adding it to the examples."""
    return as_json(find_questions(group, finder.moments(asked_devices(group))))


@routes.post("/api/rules/trial", response_model=TrialView)
def trial(finder: TheFinder, group: TheGroup, edit: RulesTrial, device: str = "") -> Response:
    """Give the hours that these rules would give, in place of the present ones. Nothing is changed."""
    with as_invalid():
        return as_json(try_rules(finder, group, edit.rules, [device]))


@routes.put("/api/examples", response_model=TrialView)
def teach(host: TheHost, finder: TheFinder, group: TheGroup, edit: ExamplesEdit, preview: bool = False) -> Response:
    """Replace the marked stretches, and the rules that are made from them. A `preview` changes nothing."""
    assert group.result
    examples = edit.examples if edit.before is None else merged(edit.before, edit.examples, [*group.knowledge.examples])
    with as_invalid():
        taught = with_examples(group.knowledge, examples, finder.marked(examples), group.result)
        view = try_rules(finder, group, taught.rules, [each.device for each in examples])
    view = replace(view, sentences=[*view.sentences, *taught.waiting_marks])
    if not preview:

        def with_taught(now: Knowledge) -> Knowledge:
            rules = merged(group.knowledge.rules, taught.rules, now.rules)
            return replace(
                now, rules=tuple(rules), examples=tuple(merged([*group.knowledge.examples], examples, [*now.examples]))
            )

        host.command(lambda state: edits.tell_knowledge(state, group.name, with_taught))
    return as_json(view)
