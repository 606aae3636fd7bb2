#!/bin/sh
sh /solution/row/command
