import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from app.core.errors import InputError
from app.sources.configuration import SourceConfig, get_setting_schemas
from app.sources.credentials import decrypt_secrets, encrypt_secrets
from app.sources.kinds import get_source_kinds

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20)
EDGE_CASES = st.sampled_from(
    ["https://", "https://[", "https://a:b", "{", "a=b", "env:", "select ;"]
)
VALUES = SCALARS | EDGE_CASES | st.lists(SCALARS, max_size=2)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(get_source_kinds())), st.data())
def test_any_settings_raise_input_error_or_round_trip(kind, data):
    names = st.sampled_from(sorted(get_setting_schemas(kind)))
    values = data.draw(st.dictionaries(names, VALUES, max_size=4))
    with suppress(InputError):
        config = SourceConfig.from_input(kind, values)
        stored = SourceConfig(kind, json.loads(json.dumps(config.settings)), config.secrets)
        assert stored.build_source() == config.build_source()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.dictionaries(st.text(), st.text()))
def test_encrypted_credentials_round_trip(secrets):
    assert decrypt_secrets(encrypt_secrets(secrets, b"key"), b"key") == secrets
