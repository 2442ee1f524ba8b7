"""Settings, from arguments or from LONGTHREAD_* environment variables."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import platformdirs
from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from longthread.errors import ConfigurationError
from longthread.records.base import invalid
from longthread.records.context import DEFAULT_BUDGET, MAX_BUDGET, Encoding
from longthread.records.memories import Ttl

DEFAULT_MODEL = "ibm-granite/granite-embedding-107m-multilingual"

LlmTask = Literal["rewrite", "summaries", "facts", "profile"]


def _http(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return url


Endpoint = Annotated[str, AfterValidator(_http)]
Folder = Annotated[Path, AfterValidator(lambda folder: folder.expanduser().absolute())]
_ANY_CASE = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)


class Settings(BaseSettings):
    """Each setting is described in docs/settings.md."""

    model_config = SettingsConfigDict(env_prefix="LONGTHREAD_", env_ignore_empty=True, frozen=True)

    data_dir: Folder = Field(default_factory=lambda: platformdirs.user_data_path("longthread", appauthor=False))
    cache_dir: Folder = Field(default_factory=lambda: platformdirs.user_cache_path("longthread", appauthor=False))
    database_url: str | None = None
    qdrant_url: Endpoint | None = None
    qdrant_api_key: SecretStr | None = None
    qdrant_shards: int = Field(1, ge=1)
    qdrant_replicas: int = Field(1, ge=1)
    qdrant_on_disk: bool = False
    qdrant_timeout_seconds: int = Field(30, ge=1)
    retention_days: float | None = Field(None, gt=0, le=36_600)
    mask_secrets: bool = True

    api_key: SecretStr | None = None
    allowed_hosts: Annotated[frozenset[str], NoDecode] = frozenset()
    requests_per_minute: int | None = Field(None, ge=0)
    concurrent_requests_per_user: int = Field(2, ge=1)
    max_body_bytes: ByteSize = Field(ByteSize(64 << 20), gt=0)
    max_archive_bytes: ByteSize = Field(ByteSize(256 << 20), gt=0)
    max_upload_bytes: ByteSize = Field(ByteSize(4 << 30), gt=0)
    log_format: Annotated[Literal["json", "text"], _ANY_CASE] | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ANY_CASE] = "info"

    upstream_url: Endpoint | None = None
    upstream_api_key: SecretStr | None = None
    upstream_messages_url: Endpoint | None = None
    upstream_messages_api_key: SecretStr | None = None
    upstream_responses_url: Endpoint | None = None
    upstream_responses_api_key: SecretStr | None = None
    proxy_budget: int = Field(DEFAULT_BUDGET, ge=1, le=MAX_BUDGET)

    embedding_model: str = DEFAULT_MODEL
    embedding_base_url: Endpoint | None = None
    embedding_api_key: SecretStr | None = None
    embedding_query_prefix: str = ""
    embedding_document_prefix: str = ""
    encoding: Encoding = "o200k_base"

    compact_tokens: int = Field(6000, ge=100)
    compact_messages: int = Field(40, ge=2)

    memory_ttl_seconds: dict[str, Ttl] = {}

    llm_base_url: Endpoint | None = None
    llm_model: str | None = None
    llm_api_key: SecretStr | None = None
    llm_timeout_seconds: float = Field(30.0, gt=0)
    llm_tasks: Annotated[frozenset[LlmTask], NoDecode] = frozenset(get_args(LlmTask))

    @field_validator("llm_tasks", mode="before")
    @classmethod
    def _comma_separated(cls, tasks: object) -> object:
        return set(tasks.replace(",", " ").split()) - {"none"} if isinstance(tasks, str) else tasks

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _host_names(cls, given: Any) -> set[str]:
        names = {name.lower() for name in (given.replace(",", " ").split() if isinstance(given, str) else given)}
        if not all(re.fullmatch("[a-z0-9._-]+", name) for name in names):
            raise ValueError("must be host names, with no scheme, port or wildcard")
        return names

    @field_validator("api_key")
    @classmethod
    def _fit_for_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None:
            return None
        text = key.get_secret_value().strip()  # one read from a file ends in a newline
        if not re.fullmatch("[ -~]+", text):
            raise ValueError("must be printable ASCII, since it travels in an HTTP header")
        return SecretStr(text)


def below(base_url: str, path: str) -> str:
    """A route of an endpoint whose URL may end in a query, as Azure's does."""
    address, mark, query = base_url.partition("?")
    return f"{address.rstrip('/')}/{path}{mark}{query}"


def load_settings(**overrides: Any) -> Settings:
    """Read the environment; overrides that are not None take precedence."""
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        raise ConfigurationError(f"Bad setting (or LONGTHREAD_* variable): {invalid(error.errors())}") from None
    except SettingsError as error:
        raise ConfigurationError(f"Bad LONGTHREAD_* variable: {error}. Lists and maps are written as JSON.") from None
