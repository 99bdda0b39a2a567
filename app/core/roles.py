"""What an account may do. Each role includes those before it."""

from typing import Literal, get_args

Role = Literal["viewer", "planner", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
