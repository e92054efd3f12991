"""A surface is a set of facts, each a line of the form `OWNER: what it offers` or `OWNER: requires X`."""


def breaks(pinned, present):
    """What would stop a user's script: a fact that is gone, or a new demand by something old."""
    owners = {fact.partition(": ")[0] for fact in pinned}
    gone = [f"gone: {fact}" for fact in pinned - present if not _is_demand(fact)]
    new = [
        f"new: {fact}" for fact in present - pinned if _is_demand(fact) and fact.partition(": ")[0] in owners
    ]
    return sorted(gone + new)


def _is_demand(fact):
    return fact.partition(": ")[2].startswith("requires ")
