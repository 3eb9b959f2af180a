"""Puts the same build in place of an image or an archive that cannot run here."""

from dataclasses import replace

from pinproof.builds.pin import StandIn
from pinproof.config.spec import Spec


def runnable(*specs: Spec) -> list[Spec]:
    """If one side needs a stand-in, so does the other: two packages of a build differ in speed and rounding."""

    def stand_ins(insisting: set[str]) -> list[dict[str, StandIn]]:
        return [
            {
                name: found
                for name, pin in spec.pins.items()
                if (found := pin.stand_in(spec.device.name, spec.runtime, name in insisting))
            }
            for spec in specs
        ]

    partial = {name for side in stand_ins(set()) for name, each in side.items() if each.not_covered}
    return [
        replace(
            spec,
            pins={**spec.pins, **{name: each.pin for name, each in side.items()}},
            left_out=(*spec.left_out, *filter(None, (each.not_covered for each in side.values()))),
        )
        for spec, side in zip(specs, stand_ins(partial), strict=True)
    ]
