/* Plays a plan's episodes on a cluster, and journals them. */
#pragma once

#include "rollout/cluster/cluster.h"
#include "rollout/scheduler.h"

/* As scheduler_play(). It also stops when Ray has given no node for too long. */
int cluster_schedule(struct cluster *cluster, const struct schedule *schedule, struct error *err);
