"""Clients for a running server, with the methods of `Longthread`. Importing them loads no store and no model."""

from longthread.client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
