import pytest

from omk_agent_core.providers import HttpProvider, RetryPolicy


@pytest.fixture
async def provider():
    provider = HttpProvider(retry=RetryPolicy(max_retries=2, base_delay_ms=1))
    yield provider
    await provider.aclose()
