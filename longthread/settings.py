"""Settings, from arguments or from LONGTHREAD_* environment variables."""

from pathlib import Path
from typing import Any

import platformdirs
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from longthread.errors import ConfigurationError
from longthread.records.base import invalid
from longthread.records.context import Encoding


class Settings(BaseSettings):
    """docs/settings.md describes each."""

    model_config = SettingsConfigDict(env_prefix="LONGTHREAD_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("longthread", appauthor=False))
    cache_dir: Path = Field(default_factory=lambda: platformdirs.user_cache_path("longthread", appauthor=False))
    database_url: str | None = None
    qdrant_url: str | None = None
    qdrant_api_key: SecretStr | None = None
    api_key: SecretStr | None = None

    embedding_model: str = "ibm-granite/granite-embedding-107m-multilingual"
    reranker_model: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    encoding: Encoding = "o200k_base"

    compact_tokens: int = Field(6000, ge=100)
    compact_messages: int = Field(40, ge=2)

    llm_base_url: str | None = None
    llm_model: str | None = None
    llm_api_key: SecretStr | None = None
    llm_timeout_seconds: float = Field(30.0, gt=0)

    @field_validator("data_dir", "cache_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()


def load_settings(**overrides: Any) -> Settings:
    """Read the environment; overrides that are not None take precedence."""
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        raise ConfigurationError(f"Bad setting (or LONGTHREAD_* variable): {invalid(error.errors())}") from None
    except SettingsError as error:
        raise ConfigurationError(f"Bad LONGTHREAD_* variable: {error}. Lists and maps are written as JSON.") from None
