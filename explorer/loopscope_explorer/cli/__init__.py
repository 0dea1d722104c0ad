"""What the subcommands of `loopscope` do."""
