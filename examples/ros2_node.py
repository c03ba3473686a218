"""Feed sencap from ROS 2, and publish everyone's joints: python ros2_node.py /front/points /roof/points"""

import sys
from functools import partial

import numpy as np
import rclpy
from geometry_msgs.msg import Point, Pose, PoseArray
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py.point_cloud2 import read_points

import sencap


class Capture(Node):
    def __init__(self, topics: list[str]) -> None:
        super().__init__("sencap")
        self.live, self.reference, self.frame = sencap.Live(reference=topics[0]), topics[0], ""
        for topic in topics:
            self.create_subscription(PointCloud2, topic, partial(self.receive, topic), qos_profile_sensor_data)
        self.publisher = self.create_publisher(PoseArray, "joints", 1)
        self.create_timer(0.05, self.publish)

    def receive(self, topic: str, cloud: PointCloud2) -> None:
        if topic == self.reference:
            self.frame = cloud.header.frame_id
        seconds = cloud.header.stamp.sec + cloud.header.stamp.nanosec / 1e9
        points = read_points(cloud, ["x", "y", "z"]).ravel()
        self.live.push_scan(topic, seconds, np.column_stack([points[axis] for axis in "xyz"]))

    def publish(self) -> None:
        """One message holds 24 joints for each person."""
        if people := self.live.latest():
            joints = (joint for person in people for joint in person.joints.tolist())
            message = PoseArray(poses=[Pose(position=Point(x=x, y=y, z=z)) for x, y, z in joints])
            message.header.frame_id, message.header.stamp = self.frame, Time(seconds=people[0].time).to_msg()
            self.publisher.publish(message)


if __name__ == "__main__":
    rclpy.init()
    rclpy.spin(Capture(sys.argv[1:]))
