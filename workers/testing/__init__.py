"""`Sandbox`, with which users test their own projects."""
