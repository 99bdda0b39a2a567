"""The main tabs and the pages under each."""

from typing import NamedTuple

from app.core.roles import Role
from app.services.accounts.principal import Principal


class Link(NamedTuple):
    path: str
    label: str
    role: Role = "viewer"
    other_paths: tuple[str, ...] = ()
    """Pages outside `path` on which this link is also the current one."""


class Navigation(NamedTuple):
    tabs: list[tuple[str, str, bool]]
    """The path, label and whether it is current, for each main tab."""
    pages: list[tuple[str, str, bool]]
    """The same for the pages under the current tab."""


SECTIONS = {
    "Today": [Link("/today", "Today")],
    "Outlook": [
        Link("/", "Overview"),
        Link("/series", "Forecasts"),
        Link("/briefing", "Briefing"),
        Link("/alerts", "Alerts"),
    ],
    "Plan": [
        Link("/plan", "Actions"),
        Link("/what-if", "What if"),
        Link("/electives", "Electives"),
        Link("/bed-plan", "Year ahead"),
        Link("/capacity", "Capacity"),
        Link("/plan/options", "Options"),
    ],
    "Staffing": [Link("/staffing", "Staffing")],
    "Performance": [
        Link("/performance", "What happened"),
        Link("/track-record", "Track record"),
        Link("/today/track-record", "Hourly track record"),
        Link("/lab", "Analysis", other_paths=("/patients",)),
    ],
    "Admin": [
        Link("/admin", "Refits", "admin"),
        Link("/admin/upload", "Upload", "planner"),
        Link("/history", "History", "planner"),
        Link("/review", "Data quality", "planner"),
        Link("/admin/sources", "Sources", "admin"),
        Link("/admin/sites", "Sites", "admin"),
        Link("/admin/users", "Users", "admin"),
        Link("/admin/tokens", "Tokens", "admin"),
        Link("/admin/audit", "Audit log", "admin"),
    ],
}


def build_navigation(principal: Principal, current_path: str) -> Navigation:
    """Return the links that `principal` may open. The longest matching path is the current one."""
    sections = {
        name: visible_links
        for name, links in SECTIONS.items()
        if (visible_links := [link for link in links if principal.has_role(link.role)])
    }
    matches = {
        path: link
        for links in sections.values()
        for link in links
        for path in (link.path, *link.other_paths)
        if f"{current_path}/".startswith(f"{path}/")
    }
    current = matches[max(matches, key=len)] if matches else None
    siblings = next((links for links in sections.values() if current in links), [])
    return Navigation(
        [(links[0].path, name, current in links) for name, links in sections.items()],
        [(link.path, link.label, link == current) for link in siblings if len(siblings) > 1],
    )
