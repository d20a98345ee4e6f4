"""The format of a controller's Raft journal. The quorum writes it, and the audit can read it too."""
