"""`so101d improve`: a better retrieval policy, from the outcomes of demonstrations and of trials."""
