"""The reference DPO trainer, eric-mitchell/direct-preference-optimization, and its copies."""
