"""A bed pool as seen from only some of its members."""

from collections.abc import Callable
from dataclasses import replace

from app.planning.capacity import Plan, Pool
from app.planning.data_warnings import DataQualityWarning
from app.planning.risk import Risk


def restrict_pool(pool: Risk, plan: Plan, includes_site: Callable[[str], bool]) -> Risk:
    """Keep the figures of `pool`, but name no site for which `includes_site` is false.

    The pool's own name is replaced too, since it may name such a site. At least one member must be
    included.
    """
    members = tuple(filter(includes_site, pool.members))
    if members == pool.members:
        return pool
    site = Pool(pool.name, members).common_ancestor or members[0]
    message = f"A unit that shares beds with {members[0]} has counts that cannot be relied on."
    warnings = (
        warning if includes_site(warning.site) else DataQualityWarning(warning.kind, site, message)
        for warning in pool.warnings
    )
    return replace(
        pool,
        key=pool.key._replace(site=site),
        name=f"The bed pool of {members[0]}",
        label=f"The bed pool of {plan.format_site_label(members[0])}",
        members=members,
        warnings=tuple(dict.fromkeys(warnings)),
    )
