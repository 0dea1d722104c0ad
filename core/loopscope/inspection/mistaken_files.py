"""The error for a file that is in good order, but is not the kind that was asked for."""

from ..formats.other_files import WrongKindOfFile as WrongKindOfFile
