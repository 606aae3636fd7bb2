#!/bin/sh
cp /opt/hub/episode/reward.json /logs/verifier/reward.json
