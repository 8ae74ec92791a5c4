"""ClassAds: expressions, attribute names, and the mapping between an ad and a Job."""
