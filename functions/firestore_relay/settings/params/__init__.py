"""Collects the params of the export, the claims and the deploy. A feature defines its own in its folder."""

from firestore_relay.settings.params import buffering, claims, deployment, export, privacy, upkeep, warehouse
from firestore_relay.settings.params.buffering import *
from firestore_relay.settings.params.claims import *
from firestore_relay.settings.params.definition import CONCURRENCY as CONCURRENCY
from firestore_relay.settings.params.definition import Param as Param
from firestore_relay.settings.params.definition import Section as Section
from firestore_relay.settings.params.definition import declared_in
from firestore_relay.settings.params.deployment import *
from firestore_relay.settings.params.export import *
from firestore_relay.settings.params.privacy import *
from firestore_relay.settings.params.upkeep import *
from firestore_relay.settings.params.warehouse import *

CORE = declared_in(export, privacy, warehouse, buffering, claims, upkeep, deployment)
