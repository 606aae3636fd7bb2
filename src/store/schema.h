/* The SQL that makes the catalog's tables. A released text never changes: a new format version adds another.
 */
#pragma once

extern const char schema_images_v1[];
extern const char schema_runs_v1[];
extern const char schema_checkpoints_v2[];
extern const char schema_episodes_v3[];
extern const char schema_agents_v4[];
extern const char schema_versions_v5[];
extern const char schema_served_v6[];
extern const char schema_audits_v7[];
extern const char schema_bucket_v8[];
