<?xml version="1.0"?>
<robot name="arm">
  <link name="base"/>
  <link name="forearm">
    <inertial>
      <origin xyz="0.01 0 0" rpy="0 0 0.3"/>
      <mass value="0.5"/>
      <inertia ixx="0.002" iyy="0.003" izz="0.004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><geometry><mesh filename="package://arm/ell.obj" scale="0.01 0.01 0.01"/></geometry></visual>
    <collision><geometry><mesh filename="package://arm/ell.obj" scale="0.01 0.01 0.01"/></geometry></collision>
  </link>
  <joint name="elbow" type="revolute">
    <parent link="base"/>
    <child link="forearm"/>
    <origin xyz="0.1 0 0" rpy="0.2 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1" upper="1" effort="5" velocity="2"/>
    <dynamics damping="0.1"/>
  </joint>
</robot>
