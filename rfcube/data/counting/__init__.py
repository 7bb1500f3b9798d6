"""From batches of records to ranked pair counts, in bounded memory and through a cache."""
