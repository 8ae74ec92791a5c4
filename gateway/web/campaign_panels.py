"""What only the campaign view asks for. These routes change with it, and are not public."""

from fastapi import APIRouter

router = APIRouter(prefix="/page", include_in_schema=False)
