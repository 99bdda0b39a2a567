"""The liveness probe. Unauthenticated, so it exposes no data."""

from fastapi import APIRouter

router = APIRouter()


@router.get("/healthz")
async def check_liveness() -> dict[str, str]:
    return {"status": "ok"}
