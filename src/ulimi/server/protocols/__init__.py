"""The ways in which a live call arrives. A new WebSocket protocol is a `Dialect` in a file here, added to the list."""

from ulimi.server.protocols.dialect import Dialect
from ulimi.server.protocols.exotel import Exotel
from ulimi.server.protocols.freeswitch import AudioFork, AudioStream
from ulimi.server.protocols.raw import RawSamples
from ulimi.server.protocols.telnyx import Telnyx
from ulimi.server.protocols.twilio import Twilio

DIALECTS: dict[str, type[Dialect]] = {
    dialect.path: dialect for dialect in (RawSamples, Twilio, Telnyx, Exotel, AudioStream, AudioFork)
}
