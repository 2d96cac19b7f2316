"""What a catalog should hold, as plain dicts, and the three-way merge as the manual describes it.

A state maps the id of each table to its facts: `name`, `kind`, `touched` (the last step that wrote to it), for Iceberg
`commits` (the steps that made its metadata files, each with its rows), and a pair such as `("column", "c1")` for each
column, parameter and partition. States are never changed in place, so history can share them.
"""


class Conflict(Exception):
    """The merge must be refused."""


class Unclear(Exception):
    """The outcome depends on members that the model does not have."""


def named(state, name):
    return next((key for key, table in state.items() if table["name"] == name), None)


def parts(table, kind):
    return {fact[1]: value for fact, value in table.items() if fact[0] == kind}


def content(table):
    return {fact: value for fact, value in table.items() if fact != "touched"}


def shown(state):
    """What every reader must give."""
    return {
        table["name"]: (parts(table, "column"), parts(table, "parameter"), set(parts(table, "partition")))
        for table in state.values()
    }


def merged_table(base, ours, theirs, prefer):
    if base == theirs:
        return ours
    before, after = (ours or {}).get("commits", ()), (theirs or {}).get("commits", ())
    if base == ours:
        if theirs and after[: len(before)] != before:
            raise Unclear
        return theirs
    if not base or not ours and not theirs:
        if ours or theirs:
            raise Unclear
        return None
    if not ours or not theirs:
        # A rename, or the deletion of a part, may agree with a drop.
        survivor = content(ours or theirs) | {"name": base["name"]}
        raise Unclear if survivor.items() <= base.items() else Conflict
    if base["kind"] == "iceberg" and after != base["commits"]:
        if after[: len(before)] != before and before == base["commits"]:
            raise Unclear
        if before != base["commits"]:
            raise Unclear if prefer or before[: len(after)] == after[: len(before)] else Conflict
    result = {"touched": max(ours["touched"], theirs["touched"])}
    for fact in (base.keys() | ours.keys() | theirs.keys()) - {"touched"}:
        old, own, other = base.get(fact), ours.get(fact), theirs.get(fact)
        if old != own and old != other:
            if fact[0] in ("column", "partition") or fact == "name":
                raise Unclear
            if own != other and not prefer:
                raise Conflict
            value = own if prefer == "ours" else other
        else:
            value = other if old == own else own
        if value is not None:
            result[fact] = value
        elif base["kind"] == "crawled" and fact[0] == "partition":
            # A crawl on the other side may have given it the table's new columns.
            raise Unclear
    return result


def merged(base, ours, theirs, prefer=None):
    result, outcomes = {}, []
    for key in sorted(base.keys() | ours.keys() | theirs.keys()):
        try:
            if table := merged_table(base.get(key), ours.get(key), theirs.get(key), prefer):
                result[key] = table
        except (Conflict, Unclear) as outcome:
            outcomes.append(type(outcome))
    # Where a name has passed from one table to another and both sides have touched either, a merge may go by name.
    holders = {}
    for state in (base, ours, theirs):
        for key, table in state.items():
            holders.setdefault(table["name"], set()).add(key)
    for keys in holders.values():
        if len(keys) > 1 and all(any(side.get(key) != base.get(key) for key in keys) for side in (ours, theirs)):
            raise Unclear
    if outcomes:
        raise Conflict if Conflict in outcomes and not prefer else Unclear
    return result
