"""Polled metrics of a Trace, by member and scope."""

from collections import defaultdict
from dataclasses import dataclass, field

import otf2


@dataclass
class Series:
    member: otf2.definitions.MetricMember | None = None
    times: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)  # without the member's exponent


def series_of(trace, by_default=False):
    """(member's name, scope's name) -> Series; the host's scope is "host".

    Those that an option asked for, or else those that are polled without one.
    """
    found = defaultdict(Series)
    for location, events in trace.events.items():
        if (location.name == "cpu limits") != by_default:
            continue
        for event in events:
            if isinstance(event, otf2.events.Metric) and hasattr(event.metric, "scope"):
                scope = event.metric.scope
                where = "host" if getattr(scope, "class_name", None) == "host" else scope.name
                for member, value in zip(event.metric.members, event.values, strict=True):
                    series = found[member.name, where]
                    series.member = member
                    series.times.append(event.time)
                    series.values.append(value)
    return dict(found)
